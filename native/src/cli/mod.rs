//! The command line. Results go to standard output; progress and errors go to standard error.

mod ask;
mod batch;
mod build;
mod compare;
mod data;
mod devices;
mod eval;
mod extract;
mod grid;
mod highlight;
mod pack;
mod serve;
mod shared;
mod train;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};

const FAILURE: u8 = 2;

/// Highlights the evidence for a question in a long document, verbatim.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Mark the sentences that answer a question
    #[command(after_help = "Example:\n  h2s-native highlight lease.md -q \"Can I keep a dog?\"")]
    Highlight(highlight::Args),
    /// Answer a question, with quotes that are really in the document
    #[command(after_help = "Example:\n  h2s-native ask lease.md -q \"How much is the deposit?\"")]
    Ask(ask::Args),
    /// Print a file's text as the models read it, which is what offsets point into
    #[command(after_help = "Example:\n  h2s-native extract contract.pdf")]
    Extract(extract::Args),
    /// Serve the reader, the HTTP API and an OpenAI-compatible proxy
    #[command(
        after_help = "Example:\n  h2s-native serve --site target/site --upstream http://localhost:8080/v1"
    )]
    Serve(serve::Args),
    /// Train a model on your own questions
    #[command(subcommand)]
    Train(train::Command),
    /// Score a model's answers, evidence and summaries on data sets
    #[command(
        after_help = "Example:\n  h2s-native eval --data hotpotqa.jsonl --variants default,plain --out run"
    )]
    Eval(eval::Args),
    /// Find out whether marked evidence helps your model, and in which form
    #[command(
        after_help = "Example:\n  h2s-native compare --data questions.jsonl --solver http://localhost:8080/v1 --out run"
    )]
    Compare(compare::Args),
    /// Import and prepare data sets
    #[command(subcommand)]
    Data(data::Command),
    /// Merge and quantise the models, for the browser and for offline use
    #[command(after_help = "Example:\n  h2s-native pack --out packs")]
    Pack(pack::Args),
    /// List the GPU adapters, and say which device `auto` takes and why
    Devices,
}

/// Runs the command that the program's arguments name.
pub fn run() -> ExitCode {
    let mut code = ExitCode::SUCCESS;
    let outcome = match Cli::parse().command {
        Command::Train(command) => train::run(&command).map(|ending| code = ending),
        Command::Highlight(args) => highlight::run(&args),
        Command::Ask(args) => ask::run(&args),
        Command::Extract(args) => extract::run(&args),
        Command::Serve(args) => serve::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Compare(args) => compare::run(&args),
        Command::Data(command) => data::run(&command),
        Command::Pack(args) => pack::run(&args),
        Command::Devices => devices::run(),
    };
    let Err(error) = outcome else { return code };
    // Whoever closed the pipe has all that they wanted.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", format!("{error:#}").replace(char::is_control, " "));
    ExitCode::from(FAILURE)
}

/// Parses one of core's enums, and lists its names in the help.
pub(crate) fn named<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames
        + std::str::FromStr<Err = strum::ParseError>
        + Clone
        + Send
        + Sync
        + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}
