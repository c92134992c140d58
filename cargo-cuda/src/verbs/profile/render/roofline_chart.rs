//! The page's roofline chart. Both axes are logarithmic.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::names::Names;
use super::{tables, timeline_chart, units};
use crate::verbs::profile::analysis::Kernel;
use crate::verbs::profile::analysis::roofline::Roofline;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 340.0;
/// Roofs closer than this are drawn as one, since their labels would overlap.
const SAME_ROOF: f64 = 1.25;
const POINTS: usize = 30;
/// No real kernel lies further out, and a damaged report must not draw an unbounded number of grid lines.
const MAX_DECADES: i32 = 12;

/// Whole powers of ten, laid between two pixels.
struct Axis {
    decades: std::ops::RangeInclusive<i32>,
    pixels: (f64, f64),
}

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone, pixels: (f64, f64)) -> Self {
        let high = (values.clone().fold(f64::MIN_POSITIVE, f64::max) * 1.3).log10().ceil().min(30.0) as i32;
        let low = (values.fold(f64::MAX, f64::min) / 1.3).log10().floor() as i32;
        Self { decades: low.clamp(high - MAX_DECADES, high - 1)..=high, pixels }
    }

    fn ends(&self) -> (f64, f64) {
        (10f64.powi(*self.decades.start()), 10f64.powi(*self.decades.end()))
    }

    fn pixel(&self, value: f64) -> f64 {
        let (low, high) = self.ends();
        let along = ((value / low).log10() / (high / low).log10()).clamp(0.0, 1.0);
        ((self.pixels.0 + along * (self.pixels.1 - self.pixels.0)) * 10.0).round() / 10.0
    }

    /// The pixel of each power of ten, and the power.
    fn ticks(&self) -> impl Iterator<Item = (f64, i32)> {
        self.decades.clone().map(|decade| (self.pixel(10f64.powi(decade)), decade))
    }
}

/// A kernel on the chart.
struct Point<'a> {
    name: &'a str,
    /// Its place in the table of kernels. The reference may have none.
    rank: Option<usize>,
    place: Roofline,
}

/// A roof for each pipe in use, from the highest, with the names of the pipes that share it.
fn roofs(points: &[Point]) -> Vec<(Roofline, String)> {
    // Clocks drift between launches, so each roof is drawn from the counters of the kernel that took the most time.
    let pipes: BTreeMap<_, _> = points.iter().rev().map(|point| (point.place.arithmetic.pipe, point.place)).collect();
    let mut roofs: Vec<_> = pipes.into_iter().map(|(pipe, place)| (place, tables::pipe(pipe))).collect();
    roofs.sort_by(|a, b| b.0.arithmetic.peak.total_cmp(&a.0.arithmetic.peak));
    roofs.dedup_by(|(lower, name), (kept, names)| {
        let is_same = kept.arithmetic.peak < lower.arithmetic.peak * SAME_ROOF;
        names.extend(is_same.then(|| format!(", {name}")));
        is_same
    });
    roofs
}

pub fn chart(kernels: &[Kernel], reference: Option<&Kernel>, names: &Names) -> Markup {
    let reference = reference.filter(|reference| kernels.iter().all(|kernel| kernel.symbol != reference.symbol));
    let ranked = kernels.iter().zip((0..).map(Some)).chain(reference.map(|kernel| (kernel, None)));
    let all = ranked.filter_map(|(kernel, rank)| {
        Some(Point { name: names.get(&kernel.symbol), rank, place: kernel.counters.as_ref()?.roofline? })
    });
    let all: Vec<Point> = all.take(POINTS).collect();
    let Some(first) = all.first() else { return html! {} };
    let memory = tables::memory(first.place.memory);
    let points: Vec<_> = all.iter().filter_map(|point| Some((point, point.place.intensity()?))).collect();
    let off_chart = all.iter().filter(|point| point.place.intensity().is_none());
    let off_chart: Vec<_> = off_chart.map(|point| point.name).collect();
    let roofs = roofs(&all);

    let ridges = roofs.iter().flat_map(|(roof, _)| [roof.ridge() / 100.0, roof.ridge() * 3.0]);
    let x = Axis::around(points.iter().map(|point| point.1).chain(ridges), (62.0, WIDTH - 16.0));
    let peaks = roofs.iter().flat_map(|(roof, _)| [roof.arithmetic.peak / 10.0, roof.arithmetic.peak]);
    let y =
        Axis::around(points.iter().map(|(point, _)| point.place.arithmetic.rate).chain(peaks), (HEIGHT - 36.0, 10.0));
    let ((left, right), (bottom, top)) = (x.pixels, y.pixels);
    let outline = |roof: &Roofline| {
        let first = x.ends().0.max(y.ends().0 / roof.peak_bytes_per_second);
        let corners = [first, roof.ridge(), x.ends().1];
        corners.map(|at| format!("{},{}", x.pixel(at), y.pixel(roof.roof_at(at)))).join(" ")
    };
    let peak = |(roof, pipes): &(Roofline, String)| {
        format!("{pipes} {}", units::operations(roof.arithmetic.peak, tables::operation(roof.arithmetic.pipe)))
    };
    let bandwidth = format!("{memory} {}", units::bandwidth(first.place.peak_bytes_per_second));
    let peaks: Vec<_> = roofs.iter().map(peak).chain([bandwidth]).collect();
    html! {
        section.roofline {
            h2 { "Roofline" }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Roofline chart" {
                @for (at, decade) in x.ticks() {
                    line x1=(at) x2=(at) y1=(top) y2=(bottom) {}
                    text x=(at) y=(bottom + 14.0) text-anchor="middle" { (power(decade)) }
                }
                @for (at, decade) in y.ticks() {
                    line x1=(left) x2=(right) y1=(at) y2=(at) {}
                    text x=(left - 5.0) y=(at + 4.0) text-anchor="end" { (power(decade - 12)) }
                }
                text x=((left + right) / 2.0) y=(HEIGHT - 4.0) text-anchor="middle" { "Operations for each byte of " (memory) " traffic" }
                text transform={ "translate(12," ((top + bottom) / 2.0) ") rotate(-90)" } text-anchor="middle" { "10¹² operations a second" }
                @for (roof, pipes) in &roofs {
                    polyline points=(outline(roof)) {}
                    text x=(x.pixel(roof.ridge()) - 10.0) y=(y.pixel(roof.arithmetic.peak) + 2.0) text-anchor="end" { (pipes) }
                }
                @for &(Point { name, rank, place }, intensity) in points.iter().rev() {
                    g transform={ "translate(" (x.pixel(intensity)) "," (y.pixel(place.arithmetic.rate)) ")" } {
                        title { (name) "\n" (tables::roofline(place)) }
                        circle r="9" class=(timeline_chart::colour(rank.unwrap_or(usize::MAX))) {}
                        text.rank y="4" text-anchor="middle" { (rank.map_or("R".to_owned(), |rank| (rank + 1).to_string())) }
                    }
                }
            }
            p.dim { "Peaks: " (peaks.join("; ")) }
            @if !off_chart.is_empty() {
                p.dim { "With no counted arithmetic, or no " (memory) " traffic: " (off_chart.join(", ")) }
            }
        }
    }
}

fn power(decade: i32) -> String {
    match decade {
        0..=3 => units::count(10u64.pow(decade as u32)),
        -3..0 => format!("{:.1$}", 10f64.powi(decade), -decade as usize),
        _ => format!("1e{decade}"),
    }
}
