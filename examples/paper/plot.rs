//! Line charts as SVG: a row of panels under one title and one legend.

const PANEL: (f64, f64) = (190.0, 190.0);
const GAP: f64 = 34.0;
const LEFT: f64 = 62.0;
const TOP: f64 = 88.0;
const BOTTOM: f64 = 50.0;
const WIDTH: f64 = LEFT + 4.0 * (PANEL.0 + GAP) - GAP / 2.0;

/// How a line looks. The colours are Okabe and Ito's, which colour-blind readers can tell apart.
#[derive(Clone, Copy)]
pub struct Pen {
    pub colour: &'static str,
    pub width: f64,
    pub dashes: &'static str,
}

pub const BLUE: Pen = Pen { colour: "#0072b2", width: 2.0, dashes: "none" };
pub const ORANGE: Pen = Pen { colour: "#d55e00", width: 1.8, dashes: "6 3" };
pub const BLACK: Pen = Pen { colour: "#222", width: 1.5, dashes: "2 3" };
pub const GREY: Pen = Pen { colour: "#888", width: 1.0, dashes: "none" };

/// It runs from its first tick to its last.
pub struct Axis {
    pub label: &'static str,
    pub ticks: Vec<f64>,
}

impl Axis {
    fn share(&self, value: f64) -> f64 {
        (value - self.ticks[0]) / (self.ticks[self.ticks.len() - 1] - self.ticks[0])
    }
}

pub struct Panel {
    pub title: String,
    /// Each with its place in the legend.
    pub lines: Vec<(usize, Vec<(f64, f64)>)>,
}

pub struct Figure {
    pub title: &'static str,
    pub legend: Vec<(&'static str, Pen)>,
    pub x: Axis,
    pub y: Axis,
    pub panels: Vec<Panel>,
}

fn text(x: f64, y: f64, anchor: &str, style: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" {style}>{text}</text>"#)
}

fn line(points: impl IntoIterator<Item = (f64, f64)>, Pen { colour, width, dashes }: Pen) -> String {
    let points: Vec<_> = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    let pen = format!(r#"stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}""#);
    format!(r#"<polyline points="{}" fill="none" stroke-linejoin="round" {pen}/>"#, points.join(" "))
}

impl Figure {
    pub fn to_svg(&self) -> String {
        let height = TOP + PANEL.1 + BOTTOM;
        let size = format!(r#"width="{WIDTH}" height="{height}""#);
        let mut parts = vec![
            format!(r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" {size} fill="#222">"##),
            format!(r##"<rect {size} fill="#fff"/><g font-family="sans-serif" font-size="12">"##),
            text(LEFT, 24.0, "start", r#"font-size="15" font-weight="bold""#, self.title),
            text((LEFT + WIDTH) / 2.0, height - 10.0, "middle", "", self.x.label),
            text(-TOP - PANEL.1 / 2.0, 18.0, "middle", r#"transform="rotate(-90)""#, self.y.label),
        ];
        let mut left = LEFT;
        for &(name, pen) in &self.legend {
            parts.extend([line([(left, 44.0), (left + 26.0, 44.0)], pen), text(left + 32.0, 48.0, "start", "", name)]);
            left += 56.0 + 6.5 * name.chars().count() as f64;
        }
        let pitch = 4.0 * (PANEL.0 + GAP) / self.panels.len() as f64;
        for (column, panel) in self.panels.iter().enumerate() {
            parts.extend(self.panel(panel, LEFT + column as f64 * pitch, pitch - GAP, column == 0));
        }
        parts.join("\n") + "\n</g></svg>\n"
    }

    fn panel(&self, panel: &Panel, left: f64, width: f64, is_first: bool) -> Vec<String> {
        let (x, y) = (|x| left + width * self.x.share(x), |y| TOP + PANEL.1 * (1.0 - self.y.share(y)));
        let (right, bottom, grid) = (left + width, TOP + PANEL.1, Pen { colour: "#e4e4e4", ..GREY });
        let mut parts = vec![text(left + width / 2.0, TOP - 10.0, "middle", r#"font-weight="bold""#, &panel.title)];
        for &tick in &self.x.ticks {
            parts.push(line([(x(tick), TOP), (x(tick), bottom)], grid));
            parts.push(text(x(tick), bottom + 17.0, "middle", "", &tick.to_string()));
        }
        for &tick in &self.y.ticks {
            parts.push(line([(left, y(tick)), (right, y(tick))], grid));
            parts.extend(is_first.then(|| text(left - 8.0, y(tick) + 4.0, "end", "", &tick.to_string())));
        }
        // A nested picture cuts off what leaves the axes, but for the width of a pen.
        let (top, height) = (TOP - 3.0, PANEL.1 + 6.0);
        let frame = format!(r#"x="{left}" y="{top}" width="{width}" height="{height}""#);
        parts.push(format!(r#"<svg {frame} viewBox="{left} {top} {width} {height}">"#));
        for (entry, points) in &panel.lines {
            parts.push(line(points.iter().map(|point| (x(point.0), y(point.1))), self.legend[*entry].1));
        }
        parts.push("</svg>".to_owned());
        parts
    }
}
