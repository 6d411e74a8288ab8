//! A report as one page that needs no other file and no script.

use std::time::{Duration, SystemTime};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::prelude::*;

use super::summary::{Report, Second};
use crate::numbers::grouped;

const COLOURS: [RGBColor; 2] = [RGBColor(20, 70, 224), RGBColor(224, 30, 65)];
const URLS_SHOWN: usize = 5;

/// A line's name and points.
type Line<'a> = (&'a str, Vec<(f64, f64)>);

pub fn page(report: &Report) -> anyhow::Result<String> {
    let start = report.timeline.first().map_or(0, |first| first.second);
    let over_time = |value: fn(&Second) -> Option<f64>| -> Vec<_> {
        report
            .timeline
            .iter()
            .filter_map(|second| Some((second.second.saturating_sub(start) as f64, value(second)?)))
            .collect()
    };
    let by_nines = (0..=80).filter_map(|step| {
        let nines = f64::from(step) / 20.0;
        Some((
            nines,
            report.tally.latency_ms.ms_at(1.0 - 0.1f64.powf(nines))?,
        ))
    });
    let seconds = |x: &f64| format!("{x:.0} s");
    let percentile =
        |nines: &f64| format!("p{}", (1e4 * (1.0 - 0.1f64.powf(*nines))).round() / 100.0);
    let plots = [
        plot(
            "Viewers held",
            &[("", over_time(|second| Some(second.held as f64)))],
            &seconds,
        )?,
        plot(
            "From publishing to receiving, ms",
            &[
                ("p50", over_time(|second| second.p50_ms)),
                ("p99", over_time(|second| second.p99_ms)),
            ],
            &seconds,
        )?,
        plot(
            "A second's frames and connects",
            &[
                ("frames", over_time(|second| Some(second.frames as f64))),
                ("connects", over_time(|second| Some(second.connects as f64))),
            ],
            &seconds,
        )?,
        plot(
            "Mbit/s received",
            &[("", over_time(|second| Some(second.bytes as f64 * 8e-6)))],
            &seconds,
        )?,
        plot(
            "Latency by percentile, ms",
            &[("", by_nines.collect())],
            &percentile,
        )?,
    ];

    let has_passed = report.failures.is_empty();
    let started = SystemTime::UNIX_EPOCH + Duration::from_secs(start.min(u32::MAX.into()));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Load test of " (grouped(report.viewers)) " viewers" }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body { main {
                p.muted { "Grandstand load test, " (humantime::format_rfc3339_seconds(started)) }
                h1 {
                    span.verdict.passed[has_passed] { @if has_passed { "Passed" } @else { "Failed" } }
                    (grouped(report.viewers_held)) " of " (grouped(report.viewers)) " viewers held"
                }
                @for failure in &report.failures { p.alert { (failure) } }
                @if report.generator_was_bottleneck { p.alert { "The load tester was the bottleneck, so the server may be faster than this shows." } }
                p.muted {
                    @for url in report.urls.iter().take(URLS_SHOWN) { (url) br; }
                    @if report.urls.len() > URLS_SHOWN { "and " (report.urls.len() - URLS_SHOWN) " more" }
                }
                table { @for (name, text) in report.lines() { tr { th scope="row" { (name) } td { (text) } } } }
                div.plots { @for plot in plots { (plot) } }
            } }
        }
    };
    Ok(page.into_string())
}

fn plot(title: &str, lines: &[Line], x_label: &dyn Fn(&f64) -> String) -> anyhow::Result<Markup> {
    let points = || lines.iter().flat_map(|(_, points)| points);
    let (right, top) = points().fold((1.0f64, 1.0f64), |(right, top), &(x, y)| {
        (right.max(x), top.max(y))
    });
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (560, 250)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .margin_right(26)
            .x_label_area_size(24)
            .y_label_area_size(72)
            .build_cartesian_2d(0.0..right, 0.0..top * 1.08)?;
        let y_label = |y: &f64| {
            if top < 10.0 {
                format!("{y:.1}")
            } else {
                grouped(*y as u64)
            }
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_labels(6)
            .y_labels(6)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 15));
        mesh.x_label_formatter(x_label)
            .y_label_formatter(&y_label)
            .draw()?;
        for ((_, points), colour) in lines.iter().zip(COLOURS) {
            chart.draw_series(LineSeries::new(
                points.iter().copied(),
                colour.stroke_width(2),
            ))?;
        }
    }
    Ok(html! {
        figure {
            figcaption {
                (title)
                @for ((name, _), RGBColor(red, green, blue)) in lines.iter().zip(COLOURS) {
                    span style={ "color: rgb(" (red) "," (green) "," (blue) ")" } { (name) }
                }
            }
            (PreEscaped(svg))
        }
    })
}
