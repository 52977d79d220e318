//! The explorer's files, which are inside the binary as they are in the `explorer` folder.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! embedded {
    ($($name:literal)+) => { &[$(($name, include_str!(concat!("../../explorer/", $name)))),+] };
}

const FILES: &[(&str, &str)] = embedded! {
    "index.html" "api.js" "axis.js" "base.css" "chart.js" "controls.js" "cube.js" "dom.js"
    "explorer.js" "failure.js" "fields.js" "grid-keys.js" "icon.svg" "layout.css" "link.js" "main.js"
    "members.js" "pivot.js" "plan.js" "queries.js" "result.css" "result.js" "run.js" "shelves.js"
    "sign-in.js" "table.js" "values.js" "view.js"
};

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, &(name, text)| {
        let content_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let path = format!("/{}", name.trim_end_matches("index.html"));
        routes.route(&path, get(move || async move { ([(CONTENT_TYPE, content_type)], text) }))
    })
}
