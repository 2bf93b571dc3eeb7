//! Seeded random programs over every primitive, compared with the interpreter.
//!
//! For a long run, or to repeat a failure, name the first seed and the number of programs:
//!
//! ```text
//! ARRAZE_TEST_SEED=1000 ARRAZE_TEST_PROGRAMS=500 cargo test --test api random
//! ```
//!
//! A new primitive is a function in `primitives`, which also says how errors pass through it, and a line in its list.

mod bounds;
mod generator;
mod indexing;
mod loops;
mod pointwise;
mod primitives;
mod recursion;
mod scans;
mod transforms;

use std::{
    env, iter,
    ops::Range,
    sync::{Arc, Mutex},
};

use arraze::prelude::*;

use crate::{
    agreement::{Inputs, LEVELS, Trial},
    support::{Backend, schedules},
};
use generator::Recipe;

fn seeds(default_count: u64) -> Range<u64> {
    let number = |name| env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")));
    let first = number("ARRAZE_TEST_SEED").unwrap_or(0);
    first..first + number("ARRAZE_TEST_PROGRAMS").unwrap_or(default_count)
}

/// The trial of a recipe, and the text of its program.
fn trial(recipe: Recipe) -> (Trial, String) {
    let text = Arc::new(Mutex::new(String::new()));
    let written = text.clone();
    let trial = Trial::new(move |program| *written.lock().unwrap() = recipe.generate(program));
    (trial, text.lock().unwrap().clone())
}

/// Asserts that the program agrees with the interpreter in each of these ways, or shows a short part that does not.
fn assert_agrees(recipe: Recipe, backends: impl Iterator<Item = Backend>, levels: &[Rewriting]) {
    let (whole, _) = trial(recipe);
    for (backend, &level) in backends.flat_map(|backend| iter::repeat(backend).zip(levels)) {
        let mistakes = |trial: &Trial| trial.mistakes(&backend, level, Inputs::Arguments);
        if mistakes(&whole).is_empty() {
            continue;
        }
        let failure = |recipe| {
            let (trial, text) = trial(recipe);
            Some(mistakes(&trial)).filter(|mistakes| !mistakes.is_empty()).map(|mistakes| (text, mistakes.join("\n")))
        };
        let prefixes = |last_only| (1..=recipe.steps).map(move |steps| Recipe { steps, last_only, ..recipe });
        let (text, mistakes) = prefixes(true).chain(prefixes(false)).find_map(failure).expect("the failure repeats");
        panic!("ARRAZE_TEST_SEED={}\n{text}\n{mistakes}", recipe.seed);
    }
}

#[test]
fn random_programs_agree_under_both_schedules() {
    for seed in seeds(9) {
        // Sizes and levels take turns, so that every nine seeds hold each pair.
        let max_elements = [300, 6000, 100_000][seed as usize % 3];
        let level = LEVELS[seed as usize / 3 % 3];
        assert_agrees(Recipe::new(seed, 24, max_elements), schedules(), &[level]);
    }
}

#[test]
fn random_programs_keep_their_meaning_at_every_level() {
    for seed in seeds(60) {
        assert_agrees(Recipe::new(seed, 24, 60), iter::once(Backend::host()), &[Rewriting::Stable, Rewriting::Fast]);
    }
}

#[test]
fn few_elements_of_random_programs_are_beyond_judging() {
    let shares = (0..30).flat_map(|seed| trial(Recipe::new(seed, 24, 60)).0.unchecked_shares().collect::<Vec<_>>());
    let mean = Array1::from_iter(shares).mean().unwrap();
    assert!(mean < 0.1, "{mean} of the elements may have any value");
}
