//! Runs the built `h2s-native`.

use std::io::Write;
use std::process::{Command, Stdio};

/// What a run printed, and how it ended.
pub struct Ran {
    /// Standard output.
    pub out: String,
    /// Standard error.
    pub err: String,
    /// The exit code.
    pub code: Option<i32>,
}

/// The program, in the repository's root. Cargo builds it for `native/tests`.
pub fn h2s(args: &[&str]) -> Command {
    let test = std::env::current_exe().unwrap();
    let mut command = Command::new(test.ancestors().nth(2).unwrap().join("h2s-native"));
    command.args(args).current_dir(crate::in_repository("")).env_remove("H2S_PACKS");
    command
}

/// Runs `command` with `input` on standard input.
pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A program that refuses its arguments never reads its input.
    child.stdin.take().unwrap().write_all(input.as_ref()).ok();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { out: text(output.stdout), err: text(output.stderr), code: output.status.code() }
}

impl Ran {
    /// Standard output, of a run that must have succeeded.
    #[track_caller]
    pub fn output(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self.out
    }

    /// Each line of [`Ran::output`] as JSON.
    #[track_caller]
    pub fn json(self) -> Vec<serde_json::Value> {
        self.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Asserts exit code 2, no output, and one line of error that holds `cause`.
    #[track_caller]
    pub fn assert_refused(self, cause: &str) {
        let errors: Vec<_> = self
            .err
            .lines()
            .filter(|line| {
                !["Downloading", "Calls to", "Training", "Validation"]
                    .iter()
                    .any(|note| line.starts_with(note))
            })
            .collect();
        assert_eq!((self.code, self.out.as_str(), errors.len()), (Some(2), "", 1), "{}", self.err);
        assert!(errors[0].contains(cause), "{}", self.err);
    }
}

/// A temporary folder in which the program is run.
pub struct Workplace(tempfile::TempDir);

impl Default for Workplace {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

#[allow(missing_docs)]
impl Workplace {
    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn h2s(&self, args: &str) -> Command {
        let mut command = h2s(&Vec::from_iter(args.split_whitespace()));
        command.current_dir(self.0.path());
        command
    }

    pub fn lines(&self, name: &str) -> Vec<serde_json::Value> {
        serde_json::Deserializer::from_slice(&self.read(name))
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }

    /// A measure's values in the run folder `out`.
    pub fn curve(&self, out: &str, split: &str, measure: &str) -> Vec<f64> {
        let entries = self.lines(&format!("{out}/metrics.jsonl")).into_iter();
        entries
            .filter(|entry| entry["split"] == split)
            .map(|entry| entry[measure].as_f64().unwrap())
            .collect()
    }
}
