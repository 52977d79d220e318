//! Makes inputs: sentences of a grammar, or known samples, and then mutations of either.

use std::collections::BTreeMap;

use ashlar_cube::datafusion::execution::SessionStateDefaults;
use fastrand::Rng;

/// Past this depth a rule takes its first choice, which ends.
const MAX_DEPTH: usize = 5;
const MAX_BYTES: usize = 1 << 16;
/// What a mutation inserts, besides sentences.
const TOKENS: &[&[u8]] = &[
    b"(",
    b")",
    b"[",
    b"]",
    b"{",
    b"}",
    b",",
    b".",
    b"..",
    b"'",
    b"\"",
    b"\\",
    b"?",
    b"-",
    b"--",
    b"/*",
    b"$1",
    b":",
    b"e",
    b"0",
    b" ",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"not(",
    b"null",
    b"18446744073709551615",
];

pub struct Grammar(BTreeMap<&'static str, Vec<String>>);

impl Grammar {
    pub fn load() -> Self {
        let (mut rules, mut name) = (BTreeMap::<_, Vec<String>>::new(), "");
        for line in include_str!("grammar.txt").lines().filter(|line| !line.starts_with('#')) {
            let choices = match line.split_once(':').filter(|_| !line.starts_with(' ')) {
                Some((new, words)) => {
                    name = new;
                    words.split_whitespace().collect()
                }
                None => vec![line.trim()],
            };
            rules.entry(name).or_default().extend(choices.into_iter().filter(|it| !it.is_empty()).map(Into::into));
        }
        let (scalars, aggregates) =
            (SessionStateDefaults::default_scalar_functions(), SessionStateDefaults::default_aggregate_functions());
        rules.entry("scalar").or_default().extend(scalars.iter().map(|it| it.name().into()));
        rules.entry("aggregate").or_default().extend(aggregates.iter().map(|it| it.name().into()));
        Self(rules)
    }

    pub fn sentence(&self, rule: &str, random: &mut Rng) -> Vec<u8> {
        self.expand(rule, 0, random).into()
    }

    fn expand(&self, rule: &str, depth: usize, random: &mut Rng) -> String {
        let choices = &self.0[rule];
        let pieces = choices[if depth > MAX_DEPTH { 0 } else { random.usize(..choices.len()) }].split(['‹', '›']);
        let piece = |(at, piece): (usize, &str)| match at % 2 {
            0 => piece.into(),
            _ => self.expand(piece, depth + 1, random),
        };
        pieces.enumerate().map(piece).collect()
    }

    /// Changes one stretch of `input`.
    pub fn mutate(&self, input: &mut Vec<u8>, random: &mut Rng) {
        let start = random.usize(..=input.len());
        let mut stretch = start..input.len().min(start + random.usize(..12));
        let new = match random.u8(..9) {
            0 => Vec::new(),
            1 => input[stretch.clone()].repeat([2, 3, 130, 1000][random.usize(..4)]),
            2 => input[stretch.clone()].iter().take(1).map(|byte| byte ^ (1 << random.u8(..8))).collect(),
            3 => input[random.usize(..=input.len())..].iter().take(random.usize(..40)).copied().collect(),
            4 => self.sentence(["constant", "json", "type", "cell"][random.usize(..4)], random),
            5 => {
                stretch.end = start;
                TOKENS[random.usize(..TOKENS.len())].into()
            }
            // These two keep the syntax whole, and so reach what lies behind the parser.
            6 => {
                stretch = next_run(input, start, u8::is_ascii_alphabetic);
                self.sentence(["column", "type", "json"][random.usize(..3)], random)
            }
            _ => {
                stretch = next_run(input, start, u8::is_ascii_digit);
                self.sentence(["small", "extreme"][random.usize(..2)], random)
            }
        };
        input.splice(stretch, new);
        input.truncate(MAX_BYTES);
    }
}

fn next_run(input: &[u8], from: usize, belongs: fn(&u8) -> bool) -> std::ops::Range<usize> {
    let start = from + input[from..].iter().take_while(|byte| !belongs(byte)).count();
    start..start + input[start..].iter().take_while(|byte| belongs(byte)).count()
}
