//! PostgreSQL's binary `numeric`, with all 38 digits.
//!
//! It is a list of 16-bit words: how many digits follow, the first one's power, the sign, how many decimal places to
//! show, and then the digits, in base 10,000.

const NEGATIVE: i16 = 0x4000;

/// The number that is `digits / 10^scale`.
pub fn encode(digits: i128, scale: i8) -> Vec<u8> {
    // Zeros on the right put the point between two groups of four.
    let zeros = (-i16::from(scale)).rem_euclid(4);
    let text = digits.unsigned_abs().to_string() + &"0".repeat(zeros as usize);
    let group = |four: &[u8]| four.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0'));
    let mut groups: Vec<_> = text.as_bytes().rchunks(4).rev().map(group).collect();
    let weight = groups.len() as i16 - 1 - (i16::from(scale) + zeros) / 4;
    while groups.pop_if(|last| *last == 0).is_some() {}
    let weight = if groups.is_empty() { 0 } else { weight };
    let header = [groups.len() as i16, weight, if digits < 0 { NEGATIVE } else { 0 }, scale.max(0).into()];
    header.into_iter().chain(groups).flat_map(i16::to_be_bytes).collect()
}

/// The digits and the scale. `None` if it is malformed, not a number or too long.
pub fn decode(bytes: &[u8]) -> Option<(i128, i8)> {
    let (words, []) = bytes.as_chunks() else { return None };
    let words: Vec<_> = words.iter().copied().map(i16::from_be_bytes).collect();
    let [count, weight, sign @ (0 | NEGATIVE), scale @ 0..=38, ref groups @ ..] = words[..] else { return None };
    if usize::try_from(count) != Ok(groups.len()) {
        return None;
    }
    let mut digits = 0_i128;
    for (&group, place) in groups.iter().zip(0..).filter(|(group, _)| **group != 0) {
        let (group, power) = (i128::from(group), 4 * (i32::from(weight) - place) + i32::from(scale));
        let unit = 10_i128.checked_pow(power.unsigned_abs()).filter(|_| (0..10_000).contains(&group))?;
        let worth = if power < 0 { (group % unit == 0).then_some(group / unit) } else { group.checked_mul(unit) };
        digits = digits.checked_add(worth?)?;
    }
    (digits < 10_i128.pow(38)).then_some((if sign == NEGATIVE { -digits } else { digits }, scale as i8))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(words: &[i16]) -> Vec<u8> {
        words.iter().copied().flat_map(i16::to_be_bytes).collect()
    }

    #[test]
    fn digits_are_grouped_from_the_point() {
        assert_eq!(encode(1_234_567, 2), bytes(&[3, 1, 0, 2, 1, 2345, 6700]));
        assert_eq!(encode(-5, 5), bytes(&[1, -2, NEGATIVE, 5, 5000]));
        assert_eq!(encode(0, 2), bytes(&[0, 0, 0, 2]));
    }

    #[test]
    fn every_scale_comes_back() {
        for digits in [0, 1, -1, 10_000, 123_456_789, 10_i128.pow(38) - 1, 1 - 10_i128.pow(38)] {
            (0..=38).for_each(|scale| assert_eq!(decode(&encode(digits, scale)), Some((digits, scale))));
        }
    }

    #[test]
    fn what_no_decimal_holds_is_refused() {
        let not_a_number = [0, 0, 0xC000_u16 as i16, 0];
        for words in
            [&not_a_number[..], &[1, 10, 0, 0, 1], &[1, -1, 0, 0, 5000], &[2, 0, 0, 0, 1], &[1, 0, 0, 0, -1], &[]]
        {
            assert_eq!(decode(&bytes(words)), None, "{words:?}");
        }
    }
}
