//! Draws one traced burst as SVG.

use anyhow::{Context, Result};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::chart::{COLOURS, FONT, WIDTH};
use crate::results::Picture;
use crate::stats::largest;

/// The steps in the agent's log that are marked, and what each means.
const MARKS: [(&str, &str); 3] = [
    ("patched", "memlift calls pods/resize"),
    ("granted", "the API server has accepted; memlift applies it"),
    ("applied", "the kubelet applies it"),
];

type Path = Vec<(f64, f64)>;

/// Each value holds until the next one, or `end`. The stairs break where there is none.
fn stairs(points: &[(f64, Option<f64>)], end: f64) -> Vec<Path> {
    let mut paths = vec![Path::new()];
    for (index, &(from, value)) in points.iter().enumerate() {
        let to = points.get(index + 1).map_or(end, |next| next.0);
        match (value, paths.last_mut()) {
            (Some(value), Some(path)) => path.extend([(from, value), (to, value)]),
            _ => paths.push(Path::new()),
        }
    }
    paths.retain(|path| !path.is_empty());
    paths
}

pub fn svg(picture: &Picture) -> Result<String> {
    let (&(start, _), &(end, _)) = picture
        .usage
        .first()
        .zip(picture.usage.last())
        .context("the picture is empty")?;
    let unbroken = |points: &[(f64, f64)]| {
        let points: Vec<_> = points.iter().map(|(at, mib)| (*at, Some(*mib))).collect();
        stairs(&points, end)
    };
    // The limit is wide and pale, because the others often lie on it.
    let series = [
        (
            "limit",
            RGBColor(205, 205, 205).stroke_width(8),
            unbroken(&picture.limit),
        ),
        (
            "memory.max (kills)",
            COLOURS[0].stroke_width(2),
            unbroken(&picture.max),
        ),
        (
            "memory.high (tripwire, brake)",
            COLOURS[1].stroke_width(2),
            stairs(&picture.high, end),
        ),
        (
            "usage",
            COLOURS[2].stroke_width(3),
            vec![picture.usage.clone()],
        ),
    ];
    let heights = series
        .iter()
        .flat_map(|(_, _, paths)| paths.iter().flatten());
    let highest = largest(heights.map(|(_, mib)| *mib)).unwrap_or(1.0);
    let top = highest * 1.3;

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, 500)).into_drawing_area();
        area.fill(&WHITE)?;
        let title = format!("One burst: {}", picture.cell);
        let (legend, body) = area.titled(&title, (FONT, 22))?.split_vertically(30);
        let mut chart = ChartBuilder::on(&body)
            .margin(16)
            .x_label_area_size(48)
            .y_label_area_size(64)
            .build_cartesian_2d(start..end, 0.0..top)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .x_label_formatter(&|at| format!("{:.1}", at + 0.0))
            .y_label_formatter(&|mib| format!("{mib:.0}"))
            .x_desc("seconds")
            .y_desc("MiB")
            .label_style((FONT, 15))
            .draw()?;
        let mut left = 80;
        for (label, style, paths) in series {
            chart.draw_series(paths.into_iter().map(|path| PathElement::new(path, style)))?;
            legend.draw(&PathElement::new([(left, 18), (left + 24, 18)], style))?;
            legend.draw(&Text::new(label, (left + 30, 12), (FONT, 15)))?;
            left += 70 + 7 * label.len() as i32;
        }
        for (row, (step, meaning)) in MARKS.into_iter().enumerate() {
            let height = top - highest * 0.08 * row as f64;
            let times = picture.steps.iter().filter(|(_, logged)| logged == step);
            for (count, &(at, _)) in times.enumerate() {
                chart.draw_series([PathElement::new([(at, 0.0), (at, height)], BLACK.mix(0.4))])?;
                if count == 0 {
                    // Labels go to the side that has more room.
                    let (side, gap) = if at > start + (end - start) * 0.6 {
                        (HPos::Right, -5)
                    } else {
                        (HPos::Left, 5)
                    };
                    let style = TextStyle::from((FONT, 15)).pos(Pos::new(side, VPos::Top));
                    chart.draw_series([
                        EmptyElement::at((at, height)) + Text::new(meaning, (gap, 0), style)
                    ])?;
                }
            }
        }
        area.present()?;
    }
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_is_off_leaves_a_gap() {
        let paths = stairs(
            &[
                (0.0, Some(5.0)),
                (1.0, Some(6.0)),
                (2.0, None),
                (3.0, Some(7.0)),
            ],
            4.0,
        );
        assert_eq!(
            paths,
            [
                vec![(0.0, 5.0), (1.0, 5.0), (1.0, 6.0), (2.0, 6.0)],
                vec![(3.0, 7.0), (4.0, 7.0)]
            ]
        );
    }
}
