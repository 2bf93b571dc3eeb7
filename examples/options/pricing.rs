//! A European option under Black and Scholes's model, by simulation and in closed form. Both get their greeks from
//! `value_and_grad`, and the random draws are never stored.

use arraze::prelude::*;
use example_support::Precise;

/// The spot price, the volatility, the interest rate and the years to expiry: what the greeks are derivatives by.
type Market<T> = [Expr0<T>; 4];

/// The price and its derivatives, in the order of [`Market`].
pub const FIGURES: [&str; 5] = ["price", "delta", "vega", "rho", "theta"];
/// The paths are simulated in batches, whose scatter gives each figure's standard error.
pub const BATCHES: usize = 64;

#[derive(Clone, Copy)]
pub struct Contract {
    pub strike: f64,
    pub is_put: bool,
}

impl Contract {
    /// The strike, and the sign of the holder's gain when the price rises.
    fn terms<T: Float>(self) -> (T, T) {
        (T::lit(self.strike), T::lit(if self.is_put { -1.0 } else { 1.0 }))
    }

    /// The mean discounted payoff, over a path for each standard normal draw.
    fn simulated<T: Float>(self, [spot, volatility, rate, years]: Market<T>, draws: Expr1<T>) -> Expr0<T> {
        let (strike, sign) = self.terms::<T>();
        let drift = (rate - volatility * volatility * T::lit(0.5)) * years;
        let at_expiry = spot * (drift + volatility * years.sqrt() * draws).exp();
        (-rate * years).exp() * ((at_expiry - strike) * sign).maximum(T::lit(0.0)).mean()
    }

    fn closed_form<T: Float>(self, [spot, volatility, rate, years]: Market<T>) -> Expr0<T> {
        let (strike, sign) = self.terms::<T>();
        let cdf = |d: Expr0<T>| ((d * sign * T::lit(0.5_f64.sqrt())).erf() + T::lit(1.0)) * T::lit(0.5);
        let (discounted, spread) = ((-rate * years).exp() * strike, volatility * years.sqrt());
        let d = (spot / discounted).ln() / spread + spread * T::lit(0.5);
        (spot * cdf(d) - discounted * cdf(d - spread)) * sign
    }
}

fn figures<T: Float>(market: Market<T>, price: impl Fn(Market<T>) -> Expr0<T>) -> Expr1<T> {
    let (price, [delta, vega, rho, by_years]) = value_and_grad(market, price);
    // As time passes, the years to expiry shrink.
    stack(Axis(0), [price, delta, vega, rho, -by_years])
}

/// Each of [`FIGURES`] three times over.
pub struct Valuation {
    pub simulated: Array1<f64>,
    pub standard_error: Array1<f64>,
    pub exact: Array1<f64>,
}

/// Simulates [`BATCHES`] batches of `paths` each.
pub fn value<T: Precise>(
    device: &Device,
    contract: Contract,
    market: [f64; 4],
    paths: usize,
    seed: u64,
) -> arraze::Result<Valuation> {
    let value = device.jit(move |market: Market<T>, seed: Expr0<u64>| {
        let batches = vmap(arange(BATCHES), |batch| {
            let draws = Key::new(seed).fold_in(batch).normal(paths);
            figures(market, |market| contract.simulated(market, draws))
        });
        let standard_error = batches.std_axis(Axis(0), 1) / T::lit((BATCHES as f64).sqrt());
        [batches.mean_axis(Axis(0)), standard_error, figures(market, |market| contract.closed_form(market))]
    });
    let results = download(value.call((market.map(T::lit), seed))?).wait()?;
    let [simulated, standard_error, exact] = results.map(|figures| figures.mapv(Into::into));
    Ok(Valuation { simulated, standard_error, exact })
}
