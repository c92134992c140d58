//! The page's roofline chart. Both axes are logarithmic.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{tables, timeline_chart, units};
use crate::profile::analysis::Kernel;
use crate::profile::analysis::roofline::Roofline;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 300.0;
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

pub fn chart(kernels: &[Kernel]) -> Markup {
    let places = kernels.iter().zip(0..).filter_map(|(kernel, rank)| Some((rank, kernel.counters.as_ref()?.roofline?)));
    let places: Vec<(usize, Roofline)> = places.take(POINTS).collect();
    if places.is_empty() {
        return html! {};
    }
    let points: Vec<_> = places.iter().filter_map(|(rank, place)| Some((*rank, place, place.intensity()?))).collect();
    let off_chart = places.iter().filter(|(_, place)| place.intensity().is_none());
    let off_chart: Vec<_> = off_chart.map(|(rank, _)| kernels[*rank].name.as_str()).collect();
    // Clocks drift between launches, so each roof is drawn from the counters of the kernel that took the most time.
    let roofs: BTreeMap<_, _> = places.iter().rev().map(|(_, place)| (place.precision, place)).collect();

    let ridges = roofs.values().flat_map(|roof| [roof.ridge() / 10.0, roof.ridge() * 3.0]);
    let x = Axis::around(points.iter().map(|point| point.2).chain(ridges), (62.0, WIDTH - 16.0));
    let peaks = roofs.values().flat_map(|roof| [roof.peak_flops_per_second / 10.0, roof.peak_flops_per_second]);
    let y = Axis::around(points.iter().map(|point| point.1.flops_per_second).chain(peaks), (HEIGHT - 36.0, 10.0));
    let ((left, right), (bottom, top)) = (x.pixels, y.pixels);
    let outline = |roof: &Roofline| {
        let first = x.ends().0.max(y.ends().0 / roof.peak_dram_bytes_per_second);
        let corners = [first, roof.ridge(), x.ends().1];
        corners.map(|at| format!("{},{}", x.pixel(at), y.pixel(roof.roof_at(at)))).join(" ")
    };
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
                text x=((left + right) / 2.0) y=(HEIGHT - 4.0) text-anchor="middle" { "FLOP for each byte of DRAM traffic" }
                text transform={ "translate(12," ((top + bottom) / 2.0) ") rotate(-90)" } text-anchor="middle" { "TFLOP/s" }
                @for roof in roofs.values() {
                    polyline points=(outline(roof)) {}
                    text x=(x.pixel(roof.ridge()) - 8.0) y=(y.pixel(roof.peak_flops_per_second) + 2.0) text-anchor="end" {
                        (tables::precision(roof.precision)) " " (units::flops(roof.peak_flops_per_second))
                        ", " (units::bandwidth(roof.peak_dram_bytes_per_second))
                    }
                }
                @for &(rank, place, intensity) in points.iter().rev() {
                    g transform={ "translate(" (x.pixel(intensity)) "," (y.pixel(place.flops_per_second)) ")" } {
                        title { (kernels[rank].name) "\n" (tables::roofline(place)) }
                        circle r="9" class=(timeline_chart::colour(rank)) {}
                        text.rank y="4" text-anchor="middle" { (rank + 1) }
                    }
                }
            }
            @if !off_chart.is_empty() {
                p.dim { "With no FP32 or FP64 arithmetic, or no DRAM traffic: " (off_chart.join(", ")) }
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
