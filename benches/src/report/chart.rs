//! Draws series of estimates, with their intervals, as SVG.

use anyhow::Result;
use plotters::prelude::*;

use crate::stats::{Estimate, largest};

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub const COLOURS: [RGBColor; 3] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(0, 114, 178),
];
pub const FONT: &str = "sans-serif";
pub const WIDTH: u32 = 860;

pub struct Series {
    pub label: String,
    pub points: Vec<(f64, Estimate)>,
}

pub enum Axis {
    /// Points are at 0, 1, 2 and so on, on steps of one scale.
    Steps(Vec<String>),
    /// The same, but with no order between them, so no line joins them.
    Kinds(Vec<String>),
}

pub struct Chart {
    pub title: String,
    pub x_label: &'static str,
    pub y_label: &'static str,
    pub axis: Axis,
    /// Multiplies every value.
    pub unit: f64,
    pub series: Vec<Series>,
}

impl Chart {
    /// `None` if there is nothing to draw.
    pub fn svg(&self) -> Result<Option<String>> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let Some(top) = largest(points().map(|(_, y)| y.high.unwrap_or(y.value) * self.unit))
        else {
            return Ok(None);
        };
        let bottom = points()
            .map(|(_, y)| y.low.unwrap_or(y.value) * self.unit)
            .fold(0.0, f64::min);
        let margin = (top - bottom).max(1e-3) * 0.06;
        let (Axis::Steps(names) | Axis::Kinds(names)) = &self.axis;
        let across = -0.5..names.len() as f64 - 0.5;
        let x_text = |x: &f64| match names.get(x.round() as usize) {
            Some(name) if (x - x.round()).abs() < 0.01 => name.clone(),
            _ => String::new(),
        };

        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (WIDTH, 460)).into_drawing_area();
            area.fill(&WHITE)?;
            let (legend, body) = area.titled(&self.title, (FONT, 22))?.split_vertically(30);
            let mut chart = ChartBuilder::on(&body)
                .margin(16)
                .x_label_area_size(48)
                .y_label_area_size(64)
                .build_cartesian_2d(across, bottom - margin..top + margin)?;
            chart
                .configure_mesh()
                .disable_x_mesh()
                .max_light_lines(0)
                .x_labels(names.len() + 1)
                .x_label_formatter(&x_text)
                .x_desc(self.x_label)
                .y_desc(self.y_label)
                .label_style((FONT, 15))
                .draw()?;
            for (index, (series, colour)) in self.series.iter().zip(COLOURS).enumerate() {
                // Side by side, or equal values would hide each other.
                let shift = (index as f64 - (self.series.len() - 1) as f64 / 2.0) * 0.07;
                let at = |x: f64, y: f64| (x + shift, y * self.unit);
                let line: Vec<_> = series.points.iter().map(|(x, y)| at(*x, y.value)).collect();
                chart.draw_series(
                    line.iter()
                        .map(|point| Circle::new(*point, 4, colour.filled())),
                )?;
                if !matches!(self.axis, Axis::Kinds(_)) {
                    chart.draw_series([PathElement::new(line, colour.stroke_width(2))])?;
                }
                chart.draw_series(series.points.iter().filter_map(|(x, y)| {
                    Some(PathElement::new(
                        [at(*x, y.low?), at(*x, y.high?)],
                        colour.mix(0.45),
                    ))
                }))?;
                let left = 50 + (index * (WIDTH as usize - 60) / self.series.len()) as i32;
                legend.draw(&Circle::new((left, 18), 5, colour.filled()))?;
                legend.draw(&Text::new(series.legend(), (left + 10, 12), (FONT, 15)))?;
            }
            area.present()?;
        }
        Ok(Some(svg))
    }
}

impl Series {
    fn legend(&self) -> String {
        let counts = || self.points.iter().map(|(_, estimate)| estimate.n);
        match counts().min().zip(counts().max()) {
            Some((least, most)) if least < most => {
                format!("{} (n = {least} to {most})", self.label)
            }
            Some((n, _)) => format!("{} (n = {n})", self.label),
            None => format!("{} (none)", self.label),
        }
    }
}
