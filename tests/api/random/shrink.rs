//! Makes a program that fails as short as it can be while it fails in the same way.

use std::{mem::discriminant, sync::Arc};

use fastrand::Rng;

use super::{
    operands::sample,
    program::{Line, Program, Source},
    way::{Failure, Way},
};

pub fn shrink(mut program: Program, mut failure: Failure, way: &Way) -> (Program, Failure) {
    let size = |program: &Program| {
        let weight = |line: &Line| 1 + line.operands.len() + line.inner_results.len();
        let live = program.lines.iter().zip(program.liveness()).filter(|(_, is_live)| *is_live);
        live.map(|(line, _)| weight(line)).sum::<usize>() + program.main.results.len()
    };
    let mut try_edit = |program: &mut Program, edited: Program| {
        if size(&edited) < size(program)
            && let Some(again) = way.failure(&edited).filter(|again| discriminant(again) == discriminant(&failure))
        {
            (*program, failure) = (edited, again);
        }
    };
    // The first value that is wrong on its own is nearest to the cause.
    for line in program.main.lines.clone() {
        if program.lines[line].ty.is_some() && program.liveness()[line] {
            let edited = returning(&program, vec![line]);
            try_edit(&mut program, edited);
        }
    }
    for dropped in program.main.results.clone() {
        let edited =
            returning(&program, program.main.results.iter().copied().filter(|&line| line != dropped).collect());
        try_edit(&mut program, edited);
    }
    for number in (0..program.lines.len()).rev() {
        for simpler in simpler_lines(&program, number) {
            let mut edited = program.clone();
            edited.lines[number] = simpler;
            try_edit(&mut program, edited);
        }
    }
    (program, failure)
}

fn returning(program: &Program, results: Vec<usize>) -> Program {
    let mut edited = program.clone();
    edited.main.results = results;
    edited
}

/// What may stand for a line: a new input, or an operand that has its type.
fn simpler_lines(program: &Program, number: usize) -> Vec<Line> {
    let line = &program.lines[number];
    let (Source::Applied(_), Some(ty)) = (&line.source, &line.ty) else { return Vec::new() };
    let array = sample(&mut Rng::with_seed(number as u64), ty.dtype, &ty.shape, false);
    let input = Line { source: Source::Input(array), operands: Vec::new(), text: "input".into(), ..line.clone() };
    let same = Source::Applied(Arc::new(|_, operands| operands.to_vec()));
    let copies = line.operands.iter().filter(|&&operand| program.lines[operand].ty == line.ty);
    let copies = copies.map(|&x| Line { source: same.clone(), operands: vec![x], text: "x".into(), ..line.clone() });
    [input].into_iter().chain(copies).collect()
}
