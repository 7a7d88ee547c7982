//! `serve`, as its clients meet it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::mpsc;

use h2s_core::ask::{Answer, Blocks, prompt};
use h2s_core::document::Document;
use h2s_core::highlight::Question;
use h2s_tests::mock;
use h2s_tests::program::{h2s, run};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::common::{LEASE, PETS, SMALL_MODEL, fixture};

const DOG: &str = "Can I keep a dog?";
const TOKEN: &str = "a-token-of-sixteen-letters";
const CHAT: &str = "/v1/chat/completions";

pub struct Server {
    process: Child,
    pub origin: String,
    client: Client,
}

impl Server {
    fn start(options: &[&str], token: &str) -> Self {
        Self::start_with(options, &[("H2S_TOKEN", token)])
    }

    pub fn start_with(options: &[&str], environment: &[(&str, &str)]) -> Self {
        let mut command = h2s(&["serve", "--port", "0", "--device", "cpu"]);
        command
            .args(options)
            .envs(environment.iter().copied())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (mut process, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let origin = line.trim().strip_prefix("Listening on ").expect("it started").into();
        Self {
            process,
            origin,
            client: Client::builder().no_proxy().timeout(None).build().unwrap(),
        }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.origin))
    }

    fn post(&self, path: &str, body: impl ToString) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.origin)).body(body.to_string())
    }

    /// A request whose reply nobody waits for.
    fn begin(&self, path: &str, body: &Value) -> TcpStream {
        let (mut stream, body) =
            (TcpStream::connect(&self.origin["http://".len()..]).unwrap(), body.to_string());
        write!(
            stream,
            "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream
    }

    fn wait_for_metric(&self, line: &str) {
        let shows = |_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            self.get("/metrics").send().unwrap().text().unwrap().contains(line)
        };
        assert!((0..1200).any(shows), "the metrics never showed {line}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

fn reply(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), serde_json::from_reader(response).unwrap())
}

fn events(request: RequestBuilder) -> Vec<Value> {
    let text = request.send().unwrap().text().unwrap();
    text.lines().filter_map(|line| line.strip_prefix("data: ")?.parse().ok()).collect()
}

#[test]
fn highlights_as_the_command_line_does_for_many_clients_at_once() {
    let mut server = Server::start(&[], "");
    let text = format!("Zoë 🙂 e\u{301} 東京。\n\n{LEASE}");
    let questions = [DOG, "How much is the deposit?", "Who won the 1998 World Cup?"];
    let lines = questions.map(|question| json!({"question": question, "document": text}));
    let batch = lines.each_ref().map(Value::to_string).join("\n");
    let expected = run(&mut h2s(&["highlight", "--batch", "-", "--device", "cpu"]), batch).json();
    std::thread::scope(|scope| {
        for (line, mut expected) in lines.iter().zip(expected) {
            expected.as_object_mut().unwrap().remove("id");
            let request = server.post("/v1/highlight", line);
            scope.spawn(move || assert_eq!(reply(request), (200, expected)));
        }
        for fee in 10..16 {
            let document = format!("Dogs are welcome. The fee is {fee} euros.");
            let request = server.post(
                "/v1/highlight",
                json!({"question": "What is the fee?", "document": document}),
            );
            scope.spawn(move || {
                assert_eq!(reply(request).1["spans"][0]["text"], format!("The fee is {fee} euros."))
            });
        }
    });

    let (_, many) = reply(server.post(
        "/v1/highlight",
        json!({"question": DOG, "documents": [" ", PETS], "mode": "prune"}),
    ));
    assert_eq!(many["results"][0]["error"]["message"], "the document is empty");
    assert!(many["results"][1]["prompt"].as_str().unwrap().contains(&format!("<quote>{PETS}")));
    let part = |name: &str| {
        format!("--b\r\ncontent-disposition: form-data; name={name}\r\n\r\n").into_bytes()
    };
    let pdf = std::fs::read(fixture("documents/columns.pdf")).unwrap();
    let form = [
        &part("question")[..],
        b"Where is fuel sold?\r\n",
        &part("all"),
        b"true\r\n",
        &part("file; filename=a.pdf"),
        &pdf,
        b"\r\n--b--\r\n",
    ];
    let upload = server
        .post("/v1/highlight", "")
        .header("content-type", "multipart/form-data; boundary=b")
        .body(form.concat());
    assert_eq!(reply(upload).1["spans"][0]["page"], 2);
    assert!(reply(server.get("/openapi.json")).1["paths"][CHAT].is_object());

    if cfg!(unix) {
        std::process::Command::new("kill").arg(server.process.id().to_string()).status().unwrap();
        let mut log = String::new();
        server.process.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        assert_eq!((server.process.wait().unwrap().code(), log.as_str()), (Some(0), ""));
    }
}

#[test]
fn refuses_strangers_and_bad_requests_by_name() {
    run(h2s(&["serve", "--host", "0.0.0.0"]).env_remove("H2S_TOKEN"), "")
        .assert_refused("H2S_TOKEN");
    let server =
        Server::start(&["--max-body", "1", "--allow-origin", "https://friend.example/"], TOKEN);
    let good = json!({"question": DOG, "document": PETS});
    let post = |body: &Value| server.post("/v1/highlight", body).bearer_auth(TOKEN);
    for (request, status, cause) in [
        (server.post("/v1/highlight", &good), 401, "token"),
        (server.get("/metrics").bearer_auth("wrong"), 401, "token"),
        (post(&good).header("host", "rebound.example"), 403, "host"),
        (post(&good).header("origin", "https://stranger.example"), 403, "origin"),
        (post(&good).header("origin", "null"), 403, "origin"),
        (post(&json!({"question": DOG, "document": "a".repeat(1 << 20)})), 413, "--max-body"),
        (post(&json!({"question": " ", "document": PETS})), 400, "question is empty"),
        (post(&json!({"question": DOG})), 400, "no document"),
        (post(&json!({"question": DOG, "document": PETS, "budgett": 1})), 400, "budgett"),
        (post(&json!({"question": DOG, "document": PETS, "budget": 2})), 400, "budget"),
        (server.post("/v1/ask", &good).bearer_auth(TOKEN), 404, "--model"),
    ] {
        let (got, body) = reply(request);
        assert!(
            got == status && body["error"]["message"].as_str().unwrap().contains(cause),
            "{cause}: {got} {body}"
        );
    }
    let friend = post(&good).header("origin", "https://friend.example").send().unwrap();
    assert_eq!(friend.headers()["access-control-allow-origin"], "https://friend.example");
    assert_eq!(reply(post(&good).header("origin", &server.origin)).0, 200);
    assert_eq!(reply(server.get("/health")).0, 200);
}

#[test]
fn a_full_queue_says_so_and_a_client_that_leaves_frees_its_place() {
    let server = Server::start(&["--queue", "1"], "");
    // This would take many minutes.
    let long = String::from_iter(
        (0..250_000).map(|shelf| format!("Shelf {shelf} holds box {}.\n\n", shelf * 7)),
    );
    let leaver = server.begin("/v1/highlight", &json!({"question": DOG, "document": long}));
    server.wait_for_metric("h2s_queued_requests 1");
    let short =
        || reply(server.post("/v1/highlight", json!({"question": DOG, "document": PETS}))).0;
    assert_eq!(short(), 429);
    drop(leaver);
    server.wait_for_metric("h2s_queued_requests 0");
    server.wait_for_metric("status=\"499\"} 1");
    assert_eq!(short(), 200);
}

#[test]
fn the_proxy_adds_evidence_and_changes_nothing_else() {
    const REFUSAL: &str = r#"{"error": {"message": "Slow down.", "code": 1.50}}"#;
    let (sender, received) = mpsc::channel();
    let upstream = mock::serve(move |request| {
        sender.send(request).unwrap();
        mock::response(429, "retry-after: 7\r\n", REFUSAL)
    });
    let server = Server::start(&["--upstream", &upstream], "");
    let body = |messages: Value| {
        format!(
            r#"{{ "seed":12345678901234567890123, "messages": {messages},"tools": [{{"x":1.0}}] }}"#
        )
    };
    let forward = |body: &str, mode: &str| {
        let request = server.post(CHAT, body).bearer_auth("the client's");
        let response = if mode.is_empty() { request } else { request.header("x-h2s-mode", mode) }
            .send()
            .unwrap();
        assert_eq!(
            (response.status().as_u16(), &response.headers()["retry-after"]),
            (429, &7.into())
        );
        let report = response.headers()["x-h2s"].to_str().unwrap().to_owned();
        assert_eq!(response.text().unwrap(), REFUSAL);
        let request = received.recv().unwrap();
        assert!(request.head.contains("bearer the client's") && !request.head.contains("x-h2s"));
        (report, String::from_utf8(request.body).unwrap())
    };
    let asking = |question: &str| {
        body(
            json!([{"role": "system", "content": LEASE}, {"role": "user", "content": [{"type": "text", "text": question}]}]),
        )
    };

    let (report, sent) = forward(&asking(DOG), "");
    assert_eq!(report, "marked; mode=recap; spans=1");
    let last = sent.parse::<Value>().unwrap()["messages"][1]["content"][0]["text"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(last.starts_with(DOG) && last.contains(&format!("<quote>{PETS}</quote>")), "{last}");
    assert_eq!(sent, asking(&last));

    let together = |document: &str| {
        body(json!([{"role": "user", "content": format!("{document}\nQuestion: {DOG}\nAnswer:")}]))
    };
    let marked = LEASE.replace(PETS, &format!("<start_important>{PETS}<end_important>"));
    assert_eq!(forward(&together(LEASE), "emphasis").1, together(&marked));
    let pruned = forward(&together(LEASE), "prune").1;
    assert!(
        pruned.contains(PETS) && pruned.contains(DOG) && !pruned.contains("deposit"),
        "{pruned}"
    );

    let tool = json!([{"role": "user", "content": DOG}, {"role": "assistant", "content": null, "tool_calls": []}, {"role": "tool", "content": LEASE}]);
    for (body, mode, reason) in [
        (asking(DOG), "off", "off"),
        (asking(DOG), "prune", "no-evidence"),
        (asking("Summarise this."), "", "no-question"),
        (asking("Who won the 1998 World Cup?"), "", "no-evidence"),
        (together(PETS), "", "no-long-text"),
        (body(tool), "", "no-question"),
        ("{".into(), "", "not-understood"),
    ] {
        assert_eq!(forward(&body, mode), (format!("unchanged; reason={reason}"), body));
    }

    let guarded = Server::start(&["--upstream", &upstream], TOKEN);
    guarded.get("/v1/models").bearer_auth(TOKEN).send().unwrap();
    assert!(!received.recv().unwrap().head.contains(TOKEN));
}

#[test]
fn a_local_model_answers_in_both_forms_and_stops_for_a_client_that_leaves() {
    let server = Server::start(&["--model", SMALL_MODEL], "");
    let question = "How much is the deposit?";
    let streamed = events(server.post("/v1/ask", json!({"question": question, "document": LEASE})));
    let answer = streamed.last().unwrap();
    assert!(answer["answer"].as_str().unwrap().contains("2,300"), "{answer}");
    let text = String::from_iter(streamed.iter().filter_map(|event| event["text"].as_str()));

    let messages =
        json!([{"role": "system", "content": LEASE}, {"role": "user", "content": question}]);
    let (_, whole) = reply(server.post(CHAT, json!({"messages": messages})));
    assert_eq!((&whole["choices"][0]["message"]["content"], &whole["h2s"]), (&json!(text), answer));
    let chunks = events(server.post(CHAT, json!({"messages": messages, "stream": true})));
    assert_eq!(
        String::from_iter(
            chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str())
        ),
        text
    );
    assert_eq!(chunks.last().unwrap()["choices"][0]["finish_reason"], "stop");

    // The reader sends the protocol's own prompt, and checks the reply itself.
    let document = Document::new(LEASE).unwrap();
    let blocks = Blocks::new(&document);
    let (_, raw) =
        reply(server.post(
            CHAT,
            json!({"messages": prompt::h2s(&blocks, &Question::new(question).unwrap())}),
        ));
    let checked =
        Answer::new(&document, &blocks, raw["choices"][0]["message"]["content"].as_str().unwrap());
    assert!(
        checked.dropped == 0 && document.slice(checked.evidence[0].span).contains("deposit"),
        "{raw}"
    );

    let greeting = |words: usize| json!({"messages": [{"role": "user", "content": "Hello ".repeat(words)}], "max_tokens": 2});
    assert_eq!(reply(server.post(CHAT, greeting(9_000))).0, 400);
    let leaver = server.begin(CHAT, &greeting(8_000));
    server.wait_for_metric("h2s_queued_requests 1");
    drop(leaver);
    server.wait_for_metric("status=\"499\"} 1");
    assert_eq!(reply(server.post(CHAT, greeting(1))).0, 200);
}
