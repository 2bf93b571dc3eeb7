//! Option prices and greeks, against values worked out from Black and Scholes's formulas.

#[path = "../../../examples/options/pricing.rs"]
mod pricing;

use arraze::{Result, prelude::*};

use self::pricing::{Contract, FIGURES};
use crate::support::{assert_close, device};

#[test]
fn simulation_and_closed_form_give_the_known_price_and_greeks() -> Result<()> {
    let call =
        array![10.450583572185565, 0.6368306511756191, 37.52403469169379, 53.232481545376345, -6.414027546438197];
    // A call less a put is the asset less the discounted strike.
    let bond = 100.0 * f64::exp(-0.05);
    let put = &call - array![100.0 - bond, 1.0, 0.0, bond, -0.05 * bond];

    let (market, contract) = ([100.0, 0.2, 0.05, 1.0], |is_put| Contract { strike: 100.0, is_put });
    for (found, known, tolerance) in [
        (pricing::value::<f64>(&device(), contract(false), market, 10_007, 1)?, call, 1e-12),
        (pricing::value::<f32>(&device(), contract(true), market, 10_007, 2)?, put, 1e-5),
    ] {
        assert_close(&found.exact, &known, tolerance, "the closed form");
        for (i, name) in FIGURES.iter().enumerate() {
            let (simulated, error) = (found.simulated[i], found.standard_error[i]);
            assert!((simulated - known[i]).abs() < 5.0 * error, "{name}: {simulated} ± {error}, not {}", known[i]);
            assert!(error < 0.005 * known[i].abs(), "{name}: {simulated} ± {error}");
        }
    }
    Ok(())
}
