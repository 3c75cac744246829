//! Keeps other sites' pages from acting through a browser that can reach this service.

use axum::http::{
    HeaderName, StatusCode,
    header::{HOST, ORIGIN},
    request::Parts,
};
use url::{Host, Url};

use super::Problem;

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// Refuses a change that another origin's page asks for. Browsers set these headers themselves,
/// and send at least one with every POST; a request with neither comes from a program.
pub fn same_site(request: &Parts) -> Result<(), Problem> {
    let is_ours = match (header(request, FETCH_SITE), header(request, ORIGIN)) {
        _ if request.method.is_safe() => true,
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => (origin.split_once("://"))
            .is_some_and(|(_, authority)| Some(authority) == header(request, HOST)),
        (None, None) => true,
    };
    allow_if(is_ours, "A page of another site cannot make this request.")
}

/// Refuses a name that DNS could have pointed at this machine: to the browser, a page served
/// under that name would be of the same origin.
pub fn local_host(request: &Parts) -> Result<(), Problem> {
    let is_local = header(request, HOST).is_none_or(|authority| {
        let url = Url::parse(&format!("http://{authority}"));
        match url.as_ref().ok().and_then(Url::host) {
            Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            Some(Host::Ipv4(_) | Host::Ipv6(_)) => true,
            None => false,
        }
    });
    let detail = "`payonce dev` asks for no key, so the Host must be localhost or an IP address.";
    allow_if(is_local, detail)
}

/// A value that is not text is there all the same, and matches nothing.
fn header(request: &Parts, name: HeaderName) -> Option<&str> {
    Some(request.headers.get(name)?.to_str().unwrap_or_default())
}

fn allow_if(allowed: bool, detail: &str) -> Result<(), Problem> {
    let refusal = || Problem::new(StatusCode::FORBIDDEN, "CROSS_SITE_REQUEST", detail);
    allowed.then_some(()).ok_or_else(refusal)
}
