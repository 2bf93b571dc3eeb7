//! Speed-ups as bars on a logarithmic scale, in SVG.

use serde::{Deserialize, Serialize};

const COLOURS: [&str; 3] = ["#0072b2", "#d55e00", "#009e73"];
const WIDTH: f64 = 760.0;
/// Where the scale starts and ends.
const LEFT: f64 = 150.0;
const RIGHT: f64 = WIDTH - 50.0;
const BAR: f64 = 12.0;
const GAP: f64 = 7.0;
const LEGEND_LINE: f64 = 18.0;

/// The speed-ups over one group of peers.
#[derive(Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub bars: Vec<(String, f64)>,
}

/// Bars start at 1×, so a loss points to the left. The workloads come in the order of the first series.
pub fn draw(series: &[Series]) -> String {
    let bars = || series.iter().flat_map(|series| &series.bars);
    let mut rows: Vec<&str> = Vec::new();
    for (name, _) in bars() {
        if !rows.contains(&name.as_str()) {
            rows.push(name);
        }
    }
    let low = bars().map(|(_, ratio)| ratio.log2().floor()).fold(-1.0, f64::min);
    let high = bars().map(|(_, ratio)| ratio.log2().ceil()).fold(1.0, f64::max);
    let x = |ratio: f64| (LEFT + (ratio.log2() - low) / (high - low) * (RIGHT - LEFT)).round();
    let (top, pitch) = (LEGEND_LINE * (series.len() + 1) as f64, BAR * series.len() as f64 + GAP);
    let bottom = top + pitch * rows.len() as f64;

    let rect = |x: f64, y: f64, width: f64, height: f64, fill: &str| {
        format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#)
    };
    let text = |x: f64, y: f64, anchor: &str, text: &str| {
        format!(
            r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{}</text>"#,
            text.replace('&', "&amp;").replace('<', "&lt;")
        )
    };
    let height = bottom + 28.0;
    let mut parts = vec![rect(0.0, 0.0, WIDTH, height, "white")];
    for ratio in (low as i32..=high as i32).map(|power| 2.0_f64.powi(power)) {
        parts.push(rect(x(ratio), top, 1.0, bottom - top, if ratio == 1.0 { "#333" } else { "#ddd" }));
        parts.push(text(x(ratio), bottom + 16.0, "middle", &format!("{ratio}×")));
    }
    for (row, name) in rows.iter().enumerate() {
        parts.push(text(LEFT - 40.0, top + pitch * (row as f64 + 0.5) + 4.0, "end", name));
    }
    for (number, (series, colour)) in series.iter().zip(COLOURS.into_iter().cycle()).enumerate() {
        let y = LEGEND_LINE * (number as f64 + 0.5);
        parts.extend([rect(LEFT, y, BAR, BAR, colour), text(LEFT + BAR + 6.0, y + 10.0, "start", &series.name)]);
        for (name, ratio) in &series.bars {
            let row = rows.iter().take_while(|row| *row != name).count();
            let (y, start, end) = (top + pitch * row as f64 + GAP / 2.0 + BAR * number as f64, x(1.0), x(*ratio));
            parts.push(rect(start.min(end), y, (end - start).abs(), BAR - 1.0, colour));
            let (offset, anchor) = if end < start { (-4.0, "end") } else { (4.0, "start") };
            parts.push(text(end + offset, y + 10.0, anchor, &format!("{ratio:.2}")));
        }
    }
    let style = r#"font-family="sans-serif" font-size="11""#;
    let svg = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" {style}>"#);
    format!("{svg}\n{}\n</svg>\n", parts.join("\n"))
}
