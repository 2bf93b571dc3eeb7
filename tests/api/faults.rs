//! A fault stays with the arrays that it spoils, until one of them is read.

use arraze::{Error, ErrorKind, Result, prelude::*};

use crate::support::{Backend, backends, fresh_device};

type Step = Jit<fn(Expr1<i32>) -> Expr1<i32>>;

/// Subtracts one from positive numbers.
fn count_down(backend: &Backend) -> Step {
    backend.jit(|x: Expr1<i32>| check(x, x.gt(0), "counted below zero") - 1)
}

#[track_caller]
fn assert_fault(error: Option<Error>, message: &str, backend: &Backend) {
    let error = error.unwrap_or_else(|| panic!("no fault on {backend}"));
    assert_eq!(error.kind(), ErrorKind::Fault, "{error}");
    assert!(error.to_string().lines().next().unwrap().contains(message), "on {backend}: {error}");
}

#[test]
fn every_way_of_reading_gives_the_fault_and_the_device_works_on() -> Result<()> {
    for backend in backends() {
        let step = count_down(&backend);
        let (spoiled, sound) = (step.call(array![1, 0])?, step.call(array![1, 5])?);
        backend.device.wait()?;
        assert_fault(download((&sound, &spoiled)).wait().err(), "below zero", &backend);
        assert_fault(spoiled.wait().err(), "below zero", &backend);
        assert_fault(spoiled.to_ndarray().err(), "below zero", &backend);
        assert_fault(Device::host().upload(&spoiled).err(), "below zero", &backend);
        assert_eq!(sound.to_ndarray()?, array![0, 4]);
    }
    Ok(())
}

#[test]
fn the_first_fault_passes_through_a_chain_of_calls() -> Result<()> {
    for backend in backends() {
        let step = count_down(&backend);
        let add = backend.jit(|a: Expr1<i32>, b: Expr1<i32>| a + b);
        let other = backend.jit(|x: Expr1<i32>| check(x, x.eq(12345), "a later complaint"));
        let after = |steps| (0..steps).try_fold(backend.device.upload(array![300, 900])?, |x, _| step.call(x));
        let (sound, spoiled) = (after(300)?, after(500)?);
        for (a, b) in [(&spoiled, &spoiled), (&sound, &spoiled), (&spoiled, &sound)] {
            assert_fault(other.call(add.call((a, b))?)?.wait().err(), "below zero", &backend);
        }
        assert_eq!(add.call((&sound, after(1)?))?.to_ndarray()?, array![299, 1499]);
        assert_fault(other.call(&sound)?.wait().err(), "later complaint", &backend);
    }
    Ok(())
}

#[test]
fn a_fault_ends_a_loop_that_would_never_end() -> Result<()> {
    for backend in backends() {
        let step = |x: Expr1<i32>| (check(x, x.lt(5), "grew too large") + x.max() + 1) & 0xff;
        let endless = backend.jit(move |x: Expr1<i32>| while_loop(x, |x| x.min().ge(0), step));
        assert_fault(endless.call(Array1::zeros(20_011))?.wait().err(), "too large", &backend);
    }
    Ok(())
}

#[test]
fn a_fault_outlasts_its_function_and_hundreds_of_others() -> Result<()> {
    let device = crate::support::device();
    let checked = |message: String| device.jit(move |x: Expr0<i32>, y: Expr0<i32>| check(x + y, y.ge(0), &message));
    let (mut sound, mut spoiled) =
        (device.upload(0_i32)?, checked("the first".into()).call((device.upload(0_i32)?, -1))?);
    for number in 0..300 {
        let step = checked(format!("number {number}"));
        (sound, spoiled) = (step.call((sound, 1))?, step.call((spoiled, -1))?);
    }
    assert_eq!(sound.to_scalar()?, 300);
    assert!(spoiled.wait().unwrap_err().to_string().contains("the first"));
    Ok(())
}

#[test]
fn each_of_many_calls_has_a_status_of_its_own_and_few_cost_a_command() -> Result<()> {
    let device = fresh_device();
    let (checked, one) =
        (device.jit(|x: Expr0<i32>, k: Expr0<i32>| check(x + k, k.ge(0), "negative")), device.upload(1_i32)?);
    let number = |call: i32| if call % 3 == 0 { -1 } else { call };
    let (results, profile) =
        device.profile(|| (0..176).map(|call| checked.call((&one, number(call)))?.to_scalar()).collect::<Vec<_>>())?;
    for (call, result) in (0..).zip(results) {
        assert_eq!(result.ok(), (call % 3 != 0).then_some(1 + call));
    }
    let chores = profile.entries().iter().filter(|entry| ["(fill)", "(other)"].contains(&entry.name.as_str()));
    assert_eq!(chores.map(|entry| entry.runs).sum::<u64>(), 16 + 10);
    Ok(())
}
