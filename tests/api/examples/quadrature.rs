//! Adaptive quadrature against closed forms.

#[path = "../../../examples/quadrature/simpson.rs"]
mod simpson;

use arraze::{Result, prelude::*};
use clap::ValueEnum;

use self::simpson::Integrand;
use crate::support::{assert_close, device};

#[test]
fn each_integral_takes_the_work_that_its_tolerance_needs() -> Result<()> {
    let parameters = Array1::linspace(1.0, 100.0, 7);
    for &integrand in Integrand::value_variants() {
        let integrate = device().jit(move |p, tolerance| integrand.integrate(p, tolerance));
        let (areas, evaluations) = download(integrate.call((&parameters, 1e-9))?).wait()?;
        assert_close(&areas, &parameters.mapv(|p| integrand.exact(p)), 1e-9, "the areas");
        // The smoothest needs no more than the 32 intervals that all get, of four new points each.
        assert!(evaluations[0] == 129 && evaluations[6] > 2 * 129, "{evaluations}");
    }
    Ok(())
}
