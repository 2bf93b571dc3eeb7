//! Line and scatter plots as PNG files. The font is compiled in, so no system library is needed.

use std::{ops::Range, path::Path};

use arraze::prelude::{Array3, ArrayView3};
use plotters::{coord::Shift, prelude::*, style::register_font};

use crate::{Result, picture};

/// Plotters does not smooth its lines, so everything is drawn at twice the size and then averaged down.
const ZOOM: u32 = 2;
const PANEL_SIZE: (u32, u32) = (600, 440);
/// From Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

/// One pair of axes.
pub struct Panel<'a> {
    /// What stands above it.
    pub title: &'a str,
    /// What stands below it.
    pub x_label: &'a str,
    /// What stands to its left.
    pub y_label: &'a str,
    /// What it shows. A legend names them if there are several.
    pub series: Vec<Series>,
}

/// Points that share a colour and a name.
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    joined: bool,
}

impl Series {
    /// Separate dots. Those that are not finite are left out.
    pub fn dots(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Series {
        let points = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        Series { name: name.into(), points, joined: false }
    }

    /// A line through the points.
    pub fn line(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Series {
        Series { joined: true, ..Series::dots(name, points) }
    }
}

/// Draws the panels side by side, and says where.
pub fn save(path: &Path, panels: &[Panel]) -> Result {
    register_font("sans-serif", FontStyle::Normal, dejavu::sans::regular()).map_err(|_| "the font is damaged")?;
    let (width, height) = (PANEL_SIZE.0 * panels.len() as u32, PANEL_SIZE.1);
    let mut zoomed = vec![0; (3 * ZOOM * width * ZOOM * height) as usize];
    {
        let canvas = BitMapBackend::with_buffer(&mut zoomed, (ZOOM * width, ZOOM * height)).into_drawing_area();
        canvas.fill(&WHITE)?;
        for (panel, area) in panels.iter().zip(canvas.split_evenly((1, panels.len()))) {
            draw(panel, &area)?;
        }
    }
    let zoom = ZOOM as usize;
    let zoomed = Array3::from_shape_vec((zoom * height as usize, zoom * width as usize, 3), zoomed)?;
    let average = |block: ArrayView3<u8>| (block.fold(0, |sum, &level| sum + u32::from(level)) / ZOOM.pow(2)) as u8;
    let pixels: Vec<u8> = zoomed.exact_chunks((zoom, zoom, 1)).into_iter().map(average).collect();
    picture::save(path, ArrayView3::from_shape((height as usize, width as usize, 3), &pixels)?)
}

fn draw(panel: &Panel, area: &DrawingArea<BitMapBackend, Shift>) -> Result {
    let font = |size: u32| ("sans-serif", ZOOM * size);
    let points = || panel.series.iter().flat_map(|series| &series.points);
    let (xs, ys) = (span(points().map(|point| point.0)), span(points().map(|point| point.1)));
    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, font(18))
        .margin(ZOOM * 14)
        .x_label_area_size(ZOOM * 44)
        .y_label_area_size(ZOOM * 70)
        .build_cartesian_2d(xs.clone(), ys.clone())?;
    (chart.configure_mesh())
        .x_desc(panel.x_label)
        .y_desc(panel.y_label)
        .x_labels(8)
        .y_labels(8)
        .x_label_formatter(&|&x| tick(x, &xs))
        .y_label_formatter(&|&y| tick(y, &ys))
        .max_light_lines(0)
        .set_all_tick_mark_size(ZOOM * 5)
        .bold_line_style(BLACK.mix(0.1).stroke_width(ZOOM))
        .axis_style(BLACK.stroke_width(ZOOM))
        .label_style(font(14))
        .axis_desc_style(font(16))
        .draw()?;

    for (series, colour) in panel.series.iter().zip(COLOURS.into_iter().cycle()) {
        let (stroke, points) = (colour.stroke_width(2 * ZOOM), series.points.iter().copied());
        let dot = move |centre| Circle::new(centre, 3 * ZOOM, colour.filled());
        if series.joined {
            let sample = move |(x, y)| PathElement::new([(x, y), (x + 30, y)], stroke);
            chart.draw_series(LineSeries::new(points, stroke))?.label(&series.name).legend(sample);
        } else {
            let dots = points.map(|centre| Circle::new(centre, 3 * ZOOM, colour.filled()));
            chart.draw_series(dots)?.label(&series.name).legend(move |(x, y)| dot((x + 15, y)));
        }
    }
    if let [.., _, Series { points, .. }] = &panel.series[..] {
        // The corner that a rising or a falling curve leaves free.
        let rises = points.first().zip(points.last()).is_some_and(|(first, last)| first.1 < last.1);
        (chart.configure_series_labels())
            .position(if rises { SeriesLabelPosition::LowerRight } else { SeriesLabelPosition::UpperRight })
            .legend_area_size(ZOOM * 22)
            .background_style(WHITE.mix(0.85))
            .label_font(font(14))
            .draw()?;
    }
    Ok(())
}

/// The values' range with a margin, and never empty.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let ends = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = ends.unwrap_or_default();
    let margin = if high - low > 1e-12 * high.abs() { 0.05 * (high - low) } else { 0.05 * high.abs().max(1.0) };
    low - margin..high + margin
}

/// The shortest spelling of a tick's value, without the rounding errors of its computation.
fn tick(value: f64, axis: &Range<f64>) -> String {
    if value.abs() < 1e-9 * (axis.end - axis.start) {
        return "0".into();
    }
    let value = format!("{value:.10e}").parse().unwrap_or(value);
    if (1e-3..1e6).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}
