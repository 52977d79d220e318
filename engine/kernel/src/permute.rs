//! Joins columns end to end, in any order of rows.

use crate::column::page_rows;
use crate::offsets::Offset;
use crate::{Budget, Column, Key, Lane, PAGE_ROWS, Stop, Zone};

impl Column {
    /// The rows of `pieces`, each mapped if it has a map, one piece after another.
    ///
    /// `order` picks rows by their place in that sequence.
    pub fn concat(pieces: &[Key], order: Option<&[u32]>, budget: &Budget) -> Result<Self, Stop> {
        let Some(order) = order else { return in_sequence(pieces, budget) };
        let zone_of = |piece: &Key| match piece.map {
            Some(map) => Zone::from(0..map.iter().max().map_or(0, |&code| code as usize + 1)),
            None => piece.codes.zone(),
        };
        let zone = pieces.iter().map(zone_of).fold(Zone::EMPTY, Zone::union);
        // Rows are fetched at random, so the narrower they lie the fewer miss the cache.
        match zone.span() {
            0..=0xff => permuted::<u8>(pieces, order, zone.min, budget),
            0x100..=0xffff => permuted::<u16>(pieces, order, zone.min, budget),
            0x1_0000..=0xffff_ffff => permuted::<u32>(pieces, order, zone.min, budget),
            _ => permuted::<u64>(pieces, order, zone.min, budget),
        }
    }
}

fn read_mapped(piece: &Key, rows: std::ops::Range<usize>, lane: &mut Lane, at: usize) {
    piece.codes.read_into(rows.clone(), lane, at);
    if let Some(map) = piece.map {
        lane.values[at..at + rows.len()].iter_mut().for_each(|code| *code = map[*code as usize].into());
    }
}

fn in_sequence(pieces: &[Key], budget: &Budget) -> Result<Column, Stop> {
    let mut starts = vec![0];
    pieces.iter().for_each(|piece| starts.push(starts[starts.len() - 1] + piece.codes.rows()));
    Column::build(starts[pieces.len()], budget, |rows, lane| {
        let first = starts.partition_point(|&start| start <= rows.start) - 1;
        for (piece, &start) in pieces.iter().zip(&starts).skip(first).take_while(|(_, start)| **start < rows.end) {
            let (from, to) = (rows.start.max(start), rows.end.min(start + piece.codes.rows()));
            read_mapped(piece, from - start..to - start, lane, from - rows.start);
        }
        Ok(())
    })
}

fn permuted<O: Offset + Send + Sync>(pieces: &[Key], order: &[u32], min: i64, budget: &Budget) -> Result<Column, Stop> {
    let mut pages = Vec::new();
    for piece in pieces {
        let len = piece.codes.rows();
        pages.extend((0..len.div_ceil(PAGE_ROWS)).map(|page| (piece, page_rows(page, len))));
    }
    let lengths: Vec<_> = pages.iter().map(|(_, rows)| rows.len()).collect();
    let read = |page: usize| {
        let mut lane = Lane::default();
        lane.reset(lengths[page]);
        read_mapped(pages[page].0, pages[page].1.clone(), &mut lane, 0);
        lane
    };
    let narrow = move |value: i64| O::truncate(value.wrapping_sub(min) as u64);
    let offsets = budget.concat(&lengths, |page| read(page).values.into_iter().map(narrow))?;
    let valid = match pieces.iter().any(|piece| piece.codes.has_nulls()) {
        true => budget.concat(&lengths, |page| read(page).valid.into_iter().chain(std::iter::repeat(true)))?,
        false => Vec::new(),
    };
    Column::build(order.len(), budget, |rows, lane| {
        let order = &order[rows];
        for (value, &row) in lane.values.iter_mut().zip(order) {
            *value = min.wrapping_add(offsets[row as usize].into() as i64);
        }
        if !valid.is_empty() {
            lane.valid.extend(order.iter().map(|&row| valid[row as usize]));
        }
        Ok(())
    })
}
