//! The HTTP server: the reader's files, and the API that `docs/server.md` describes.

mod ask;
mod batcher;
mod chat;
mod conversation;
mod failure;
mod guard;
mod highlight;
mod indexes;
mod metrics;
mod proxy;
mod queue;
mod submission;

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::{Json, Router};
use h2s_core::highlight::Highlighter;
use h2s_core::render::{Marker, Mode};
use serde_json::json;
use tower_http::cors::{Any, CorsLayer};
use tower_http::services::ServeDir;

use self::failure::Failure;
use self::guard::Guard;
use crate::asking::Asker;
use crate::cli::named;

/// How long requests that are under way may take to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);

/// How the server listens, and what it allows.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Settings {
    /// The address to listen on; any but loopback needs a token in H2S_TOKEN
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// 0 takes any free one
    #[arg(long, default_value_t = 8787)]
    port: u16,
    /// The reader's folder, which `scripts/site` builds; its packs are then the server's too
    #[arg(long, value_name = "DIR")]
    pub site: Option<PathBuf>,
    /// A name by which the server may be reached, beside localhost and its addresses
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Another origin whose pages may call the API, as in https://example.org
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<reqwest::Url>,
    /// The OpenAI-compatible server that chat completions are forwarded to
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The environment variable with the upstream's key [default: each client's own]
    #[arg(long, value_name = "VARIABLE", requires = "upstream")]
    key_env: Option<String>,
    /// How the evidence is shown to the upstream
    #[arg(long, value_parser = named::<Mode>(), default_value = "recap")]
    mode: Mode,
    /// What surrounds the evidence under --mode emphasis
    #[arg(long, value_parser = named::<Marker>(), default_value = "default")]
    marker: Marker,
    /// The largest request
    #[arg(long, value_name = "MB", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1024))]
    max_body: u16,
    /// The most requests that may wait or run at once
    #[arg(long, value_name = "N", default_value = "128")]
    queue: NonZeroUsize,
    /// About the most memory that documents' indexes are kept in
    #[arg(long, value_name = "MB", default_value_t = 256)]
    index_cache: u32,
}

struct Server {
    settings: Settings,
    guard: Guard,
    highlighter: Highlighter,
    indexes: indexes::Indexes,
    queue: queue::Queue,
    metrics: metrics::Metrics,
    /// A local model writes one answer at a time.
    asker: Option<Arc<tokio::sync::Mutex<Asker>>>,
    upstream: Option<proxy::Upstream>,
}

type Shared = State<Arc<Server>>;

/// Serves until Ctrl-C or a termination signal. The settings are checked before `load` is called.
pub(crate) fn run(
    settings: Settings,
    load: impl FnOnce() -> Result<(Highlighter, Option<Asker>)>,
) -> Result<()> {
    let guard = Guard::new(&settings)?;
    let upstream = settings
        .upstream
        .as_ref()
        .map(|url| proxy::Upstream::new(url, settings.key_env.as_deref()));
    let upstream = upstream.transpose()?;
    if let Some(site) = &settings.site {
        ensure!(
            site.join("index.html").is_file(),
            "{} has no index.html, so it is not the reader's folder",
            site.display()
        );
    }
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let address = SocketAddr::new(settings.host, settings.port);
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address));
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let (highlighter, asker) = load()?;
    let highlighter = batcher::batched(highlighter);
    let server = Arc::new(Server {
        guard,
        indexes: indexes::Indexes::new(u64::from(settings.index_cache) << 20),
        queue: queue::Queue::new(settings.queue.get()),
        metrics: Default::default(),
        asker: asker.map(|asker| Arc::new(asker.with_highlighter(highlighter.clone()).into())),
        highlighter,
        upstream,
        settings,
    });
    let (stop, stopping) = tokio::sync::watch::channel(());
    ctrlc::set_handler(move || stop.send_replace(()))?;
    let signal = || {
        let mut stopping = stopping.clone();
        async move { drop(stopping.changed().await) }
    };
    writeln!(std::io::stdout(), "Listening on http://{}", listener.local_addr()?)?;
    let outcome = runtime.block_on(async {
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, router(server)).with_graceful_shutdown(signal());
        let deadline = async {
            signal().await;
            tokio::time::sleep(GRACE).await;
            Ok(())
        };
        futures::future::select(serving.into_future(), Box::pin(deadline)).await.factor_first().0
    });
    runtime.shutdown_background();
    Ok(outcome?)
}

fn router(server: Arc<Server>) -> Router {
    let api = Router::new()
        .route("/v1/highlight", post(highlight::handle))
        .route("/v1/ask", post(ask::handle))
        .route("/v1/chat/completions", post(chat::complete))
        .route("/v1/models", get(chat::models))
        .route("/metrics", get(metrics::show))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(DefaultBodyLimit::max(usize::from(server.settings.max_body) << 20))
        .route_layer(from_fn_with_state(server.clone(), guard::check_caller))
        .route_layer(from_fn_with_state(server.clone(), metrics::count))
        .route_layer(server.guard.cors());
    let description = ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
    let public = Router::new()
        .route(
            "/health",
            get(async || Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")}))),
        )
        .route("/openapi.json", get(description));
    let public = match &server.settings.site {
        // The widget is loaded from other origins, and nothing in the folder is private.
        Some(site) => public.fallback_service(
            Router::new()
                .fallback_service(ServeDir::new(site))
                .layer(CorsLayer::new().allow_origin(Any)),
        ),
        None => public.fallback(async || {
            Failure::new(
                StatusCode::NOT_FOUND,
                "there is no such route; see /openapi.json. The reader needs --site",
            )
        }),
    };
    api.merge(public)
        .layer(from_fn_with_state(server.clone(), guard::check_host))
        .with_state(server)
}
