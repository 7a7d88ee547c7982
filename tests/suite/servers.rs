//! Remote solvers: against servers that misbehave, and against a real `llama-server`.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use h2s_tests::mock::{self, response};
use h2s_tests::program::{Ran, h2s, run};
use serde_json::json;

use crate::common::PETS;

const KEY: &str = "sk-not-a-real-key";

fn completion() -> Vec<u8> {
    let content = format!(
        "<evidence>\n[E1] block_id=aaaaaaaa: {PETS}\n[E2] block_id=aaaaaaaa: Lions are fine.\n</evidence>\n<summary>Dogs may stay.</summary>\n<answer>Yes</answer>"
    );
    response(200, "", json!({"choices": [{"message": {"content": content}}], "usage": {"prompt_tokens": 300, "completion_tokens": 50}}).to_string())
}

type Calls = Arc<Mutex<Vec<(Instant, String)>>>;

/// A server that answers its nth chat call with `answer(n)`, and when it got each, with its head.
fn server(answer: impl Fn(usize) -> Vec<u8> + Send + Sync + 'static) -> (String, Calls) {
    let calls = Calls::default();
    let seen = calls.clone();
    let origin = mock::serve(move |request| {
        if !request.head.starts_with("post /v1/chat/completions ") {
            return response(404, "", "");
        }
        let mut calls = seen.lock().unwrap();
        calls.push((Instant::now(), request.head));
        let nth = calls.len() - 1;
        drop(calls);
        answer(nth)
    });
    (origin, calls)
}

fn command(args: &[&str], url: &str, cache: &Path) -> Command {
    let mut command = h2s(args);
    command
        .args(["--model", url, "--device", "cpu"])
        .env("H2S_CACHE", cache)
        .env("OPENAI_API_KEY", KEY)
        .env_remove("OPENAI_BASE_URL");
    command
}

fn ask_cached(url: &str, cache: &Path, options: &[&str]) -> Ran {
    run(
        command(&["ask", "-", "-q", "Dogs?"], url, cache).args(options),
        format!("Rent is due. {PETS}"),
    )
}

fn ask(url: &str, options: &[&str]) -> Ran {
    ask_cached(url, tempfile::tempdir().unwrap().path(), options)
}

#[test]
fn an_invented_quote_is_dropped_and_counted_and_the_reply_is_cached_privately() {
    let ((url, calls), cache) = (server(|_| completion()), tempfile::tempdir().unwrap());
    let answer = ask_cached(&url, cache.path(), &["--format", "json"]).json().remove(0);
    assert_eq!([&answer["evidence"][0]["start"], &answer["dropped_quotes"]], [13, 1]);
    let ran = ask_cached(&url, cache.path(), &[]);
    assert!(
        ran.err.starts_with("Calls to") && ran.out.contains(PETS) && !ran.out.contains("Lions"),
        "{}",
        ran.out
    );
    assert_eq!(calls.lock().unwrap().len(), 1);
    #[cfg(unix)]
    for entry in
        cache.path().join("replies").read_dir().unwrap().chain(cache.path().read_dir().unwrap())
    {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&entry.unwrap().metadata().unwrap()) & 0o077,
            0
        );
    }
}

#[test]
fn a_dry_run_calls_nothing() {
    let (url, calls) = server(|_| completion());
    assert!(
        ask(&url, &["--dry-run", "--samples", "3"])
            .output()
            .starts_with(&format!("Calls to {url}: 3, of about"))
    );
    assert!(calls.lock().unwrap().is_empty());
}

#[test]
fn a_retry_waits_as_long_as_it_is_told() {
    let (url, calls) =
        server(|nth| if nth == 0 { response(429, "retry-after: 2\r\n", "") } else { completion() });
    ask(&url, &[]).output();
    let calls = calls.lock().unwrap();
    assert!(calls.len() == 2 && calls[1].0 - calls[0].0 >= Duration::from_secs(2));
}

#[test]
fn a_key_goes_only_to_its_own_origin_and_is_never_shown() {
    let (elsewhere, strays) = server(|_| completion());
    let (url, calls) = server(move |nth| match nth {
        0 => completion(),
        1 => response(307, &format!("location: {elsewhere}/v1/chat/completions\r\n"), ""),
        _ => {
            response(401, "", json!({"error": {"message": format!("{KEY} is wrong")}}).to_string())
        }
    });
    ask(&url, &[]).output();
    ask(&url, &["--key-env", "OPENAI_API_KEY"])
        .assert_refused("redirects to other servers are not followed");
    ask(&url, &["--key-env", "OPENAI_API_KEY"]).assert_refused("401 Unauthorized: [key] is wrong");
    assert_eq!(
        Vec::from_iter(calls.lock().unwrap().iter().map(|(_, head)| head.contains(KEY))),
        [false, true, true]
    );
    assert!(strays.lock().unwrap().is_empty());
}

#[test]
fn a_server_that_is_down_slow_or_talks_nonsense_is_named() {
    let closed = format!(
        "http://{}",
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
    );
    ask(&closed, &["--retries", "0"]).assert_refused(&format!("the server at {closed} failed"));
    let slow = |_| {
        std::thread::sleep(Duration::from_secs(3));
        completion()
    };
    ask(&server(slow).0, &["--retries", "0", "--timeout", "1"]).assert_refused("timed out");
    for (headers, body, cause) in [
        ("", "<html>Hello</html>", "not a chat completion"),
        ("", r#"{"choices": []}"#, "not a chat completion"),
        ("", r#"{"choices": [{"message": {"content": "Bananas"}}]}"#, "did not keep to the format"),
        (
            "content-type: text/event-stream\r\n",
            "data: {\"choices\": [{\"delta\": {\"content\": \"<e\"}}]}\n\n",
            "broke off",
        ),
    ] {
        ask(&server(move |_| response(200, headers, body)).0, &["--retries", "0"])
            .assert_refused(cause);
    }
}

fn eval(url: &str, folder: &Path, options: &[&str]) -> Ran {
    let record = |n| {
        json!({"question": format!("Dogs {n}?"), "document": PETS, "answers": ["yes"]}).to_string()
            + "\n"
    };
    let mut command = command(
        &["eval", "--data", "-", "--json", "--max-tokens", "100", "--no-cache"],
        url,
        folder,
    );
    run(
        command.arg("--out").arg(folder.join("run")).args(options),
        (0..8).map(record).collect::<String>(),
    )
}

#[test]
fn the_token_cap_counts_retries_and_survives_resumption() {
    let (url, calls) = server(|nth| if nth == 1 { response(500, "", "") } else { completion() });
    let (folder, capped) =
        (tempfile::tempdir().unwrap(), ["--token-cap", "1500", "--concurrency", "1"]);
    for _ in 0..2 {
        eval(&url, folder.path(), &capped).assert_refused("would pass the cap of 1500");
        assert_eq!(calls.lock().unwrap().len(), 3, "two answers and a failure");
    }
    let report = eval(&url, folder.path(), &[]).json().remove(0);
    assert_eq!(
        (&report["runs"][0]["macro"]["score"]["mean"], calls.lock().unwrap().len()),
        (&json!(1.0), 9)
    );
}

#[test]
fn calls_overlap_up_to_the_concurrency() {
    let (active, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let (url, _) = server(move |_| {
        seen.fetch_max(active.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(400));
        active.fetch_sub(1, Ordering::SeqCst);
        completion()
    });
    eval(&url, tempfile::tempdir().unwrap().path(), &["--concurrency", "3"]).output();
    assert!((2..=3).contains(&most.load(Ordering::SeqCst)));
}

struct Stopped(Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_real_llama_server_is_streamed_and_scored() {
    let folder = tempfile::tempdir().unwrap();
    let gguf = folder.path().join("model.gguf");
    h2s_tests::gguf::write(crate::common::SMALL_MODEL, &gguf);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = Command::new("llama-server");
    server.arg("-m").arg(gguf).args([
        "--host",
        "127.0.0.1",
        "--port",
        &address.port().to_string(),
        "-t",
        "1",
        "-c",
        "2048",
        "--api-key",
        KEY,
    ]);
    let _server = Stopped(
        server
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("no llama-server; scripts/test sets one up"),
    );

    // It refuses connections, and then answers 503, until its model has loaded.
    let url = format!("http://{address}/v1");
    let record = json!({"question": "How much is the deposit?", "document": "The deposit is 900 euros.", "answers": ["900 euros"]});
    let mut eval = command(
        &[
            "eval",
            "--data",
            "-",
            "--json",
            "--variants",
            "plain,default",
            "--max-tokens",
            "80",
            "--retries",
            "8",
        ],
        &url,
        folder.path(),
    );
    let report = run(
        eval.args(["--key-env", "OPENAI_API_KEY", "--out"]).arg(folder.path().join("run")),
        record.to_string(),
    )
    .json()
    .remove(0);
    let (h2s, plain) = (&report["runs"][0]["macro"], &report["runs"][1]["macro"]);
    assert!(
        plain["score"]["mean"].as_f64().unwrap() > 0.0
            && h2s["output_tokens"].as_u64().unwrap() > 0,
        "{report}"
    );
    ask(&url, &[]).assert_refused("401");

    let proxy = crate::serving::Server::start_with(
        &["--upstream", &url, "--key-env", "KEY"],
        &[("KEY", KEY)],
    );
    let mut example = Command::new("python3");
    example.args(["docs/examples/proxy.py", "static/samples/lease.md", "How much is the deposit?"]);
    example
        .current_dir(h2s_tests::in_repository(""))
        .env("H2S_URL", &proxy.origin)
        .env("NO_PROXY", "127.0.0.1");
    let printed = run(&mut example, "").output();
    let (report, replies) = printed.split_once('\n').unwrap();
    assert!(
        report.starts_with("marked; mode=recap")
            && replies.lines().filter(|line| !line.is_empty()).count() >= 2,
        "{printed}"
    );
}
