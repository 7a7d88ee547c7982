//! `train h2s`: the data, SFT, then GRPO on ever longer records, with an evaluation after each.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use h2s_core::generate::Sampling;

use super::forecast::Load;
use super::progression::Progression;
use super::writer::Writer;
use super::{Curriculum, Stage};
use crate::asking::{Asker, Method};
use crate::data::Record;
use crate::data::build::{Builder, Built};
use crate::eval::{Case, Folder, Outcome, Plan, Variant};
use crate::journal::{self, Journal};
use crate::models::Models;
use crate::solver::{Local, Solver};
use crate::train::split::Split;
use crate::train::{Job, Tuning};
use crate::{files, progress};

/// What `train h2s` is given beside its [`Job`], whose `validation` serves every stage.
pub struct Course<'a> {
    /// What is done.
    pub curriculum: &'a Curriculum,
    /// The name by which the job's model was opened.
    pub model: &'a str,
    /// Opens each stage's model.
    pub models: &'a Models,
    /// Writes the summaries.
    pub teacher: Option<&'a Solver>,
    /// By default, some of the job's documents are held out.
    pub test: Option<Vec<Record>>,
}

impl Course<'_> {
    /// Does whatever the job's folder does not hold yet. `None` if it was asked to stop.
    pub fn run(mut self, mut job: Job) -> Result<Option<Progression>> {
        let plan = self.curriculum;
        plan.check()?;
        let holding = Tuning { held_out: plan.test_rows, ..plan.sft.tuning.clone() };
        let split = Split::new(std::mem::take(&mut job.sets), self.test.take(), &[], &holding)?;
        let (records, test) = (
            Vec::from_iter(split.records().cloned()),
            &split.validation[..plan.test_rows.min(split.validation.len())],
        );
        ensure_apart(records.iter().chain(job.validation.iter().flatten()), test)?;
        let lengths = self.forecast(&job, &records)?;

        let mut settings = serde_json::to_value(plan)?;
        settings["data"] = journal::fingerprint(&records)?.into();
        settings["test"] = journal::fingerprint(test)?.into();
        settings["validation"] = journal::fingerprint(&job.validation)?.into();
        settings["model"] = job.start.checkpoint.fingerprint().into();
        settings["teacher"] = self.teacher.map(Solver::identity).transpose()?.into();
        let mut finished = Journal::<Finished>::open(job.out, "stages.jsonl", settings, false)?;

        let builder = Builder {
            settings: &plan.build,
            teacher: self.teacher,
            models: self.models,
            device: &job.devices[0],
        };
        let Built { sft, rl, counts } = builder.build(&records, &job.out.join("data"))?;
        progress::note(counts);
        let mut progression = Progression::default();
        progression.add("base", self.evaluate(&job, "base", self.model, test)?);
        let mut model = self.model.to_owned();
        for length in [None].into_iter().chain(lengths.into_iter().map(Some)) {
            let stage = length.map_or("sft".into(), |length| format!("grpo-{length}"));
            let out = job.out.join(&stage);
            if !finished.entries().iter().any(|done| done.stage == stage) {
                progress::note(format_args!("Stage: {stage}"));
                let (start, sets) = (
                    self.models.unpacked_decoder(&model)?,
                    vec![if length.is_some() { &rl } else { &sft }.clone()],
                );
                let part =
                    Job { start, sets, validation: job.validation.clone(), out: &out, ..job };
                let ending = match length {
                    None => part.imitate(&plan.sft),
                    Some(length) => part.improve(&plan.grpo_stage(length)),
                };
                if ending.with_context(|| format!("the stage {stage}"))?.is_stopped
                    || job.stop.is_asked()
                {
                    return Ok(None);
                }
                finished.add(Finished { stage: stage.clone() })?;
            }
            model = std::path::absolute(&out)?.display().to_string();
            progression.add(&stage, self.evaluate(&job, &stage, &model, test)?);
            finished.write_beside("report.json", &serde_json::to_vec_pretty(&progression)?)?;
            finished.write_beside("report.html", progression.page().as_bytes())?;
        }
        copy_model(Path::new(&model), job.out)?;
        Ok(Some(progression))
    }

    /// Prints each stage's estimates, refuses any that cannot fit, and gives the lengths that some
    /// record is within.
    fn forecast(&self, job: &Job, records: &[Record]) -> Result<Vec<usize>> {
        let Curriculum { sft, grpo, lengths, build, .. } = self.curriculum;
        let mut writer = Writer::load(&job.start, sft.tuning.arithmetic, &job.devices[0])?;
        let mut prompts: Vec<_> = records
            .iter()
            .map(|record| Ok(writer.pose(record)?.prompt.len()))
            .collect::<Result<_>>()?;
        // Longest first, so that any share of them begins with the longest.
        prompts.sort_unstable_by(|a, b| b.cmp(a));
        let context = writer.model.config().context();
        let taken = |limit: usize, output: usize, share: f64| {
            let all = Vec::from_iter(
                prompts
                    .iter()
                    .map(|prompt| prompt + output)
                    .filter(|&length| length <= limit.min(context)),
            );
            Vec::from_iter(
                (0..(all.len() as f64 * share).ceil() as usize)
                    .map(|nth| all[(nth as f64 / share) as usize]),
            )
        };
        let show = |name: &str, load: Load, writer: &mut Writer| {
            load.check(writer.model.config(), &job.devices[0])
                .with_context(|| format!("the stage {name}"))?;
            progress::note(format_args!(
                "Estimate for {name}: {}",
                load.describe(writer, job.devices)?
            ));
            anyhow::Ok(())
        };
        let of_sft = taken(sft.length, sft.max_tokens / 2, build.sft_share);
        ensure!(
            !of_sft.is_empty(),
            "no record is within {} tokens; raise `sft.length`",
            sft.length.min(context)
        );
        show("sft", Load::new(sft, 0, &of_sft), &mut writer)?;
        let (mut writer, mut kept) =
            (Writer::load(&job.start, grpo.tuning.arithmetic, &job.devices[0])?, Vec::new());
        for &length in lengths {
            let of_stage = taken(length, grpo.max_tokens, 1.0 - build.sft_share);
            if of_stage.len() < 2 {
                progress::note(format_args!(
                    "Left out the stage grpo-{length}: too few records are that short."
                ));
                continue;
            }
            show(
                &format!("grpo-{length}"),
                Load::new(grpo, grpo.signal.group, &of_stage),
                &mut writer,
            )?;
            kept.push(length);
        }
        Ok(kept)
    }

    /// The base model is also asked plainly, for a baseline.
    fn evaluate(
        &self,
        job: &Job,
        stage: &str,
        model: &str,
        test: &[Record],
    ) -> Result<Vec<Outcome>> {
        let (Curriculum { sft, grpo, variants, .. }, device) = (self.curriculum, &job.devices[0]);
        let method = Method {
            is_plain: false,
            is_constrained: true,
            has_opening: None,
            may_choose_blocks: true,
            sampling: Sampling::greedy(grpo.max_tokens),
        };
        let variants =
            variants.iter().copied().chain((stage == "base").then_some(Variant::Plain)).collect();
        let plan = Plan { variants, budgets: vec![grpo.max_tokens], method, has_attention: false };
        let cases = Vec::from_iter(test.iter().cloned().enumerate().map(|(index, record)| Case {
            task: record.task.clone().unwrap_or("test".into()),
            index,
            record,
        }));
        let settings = serde_json::json!({"stage": stage, "precision": format!("{:?}", self.models.precision).to_lowercase()});
        let folder = Folder::open(&job.out.join("eval").join(stage), settings, false)?;
        if cases.iter().any(|case| !plan.pending(case, &folder).is_empty()) {
            progress::note(format_args!("Evaluating: {stage}"));
            let solver = Solver::Local(Box::new(Local::load(model, self.models, device)?));
            plan.run(
                &Asker::new(solver, Some(sft.length), self.models, device.clone()),
                &cases,
                &folder,
            )?;
        }
        folder.report(stage, &device.to_string(), cases.iter().flat_map(|case| plan.keys(case)))?;
        Ok(folder.outcomes())
    }
}

impl Curriculum {
    /// GRPO goes on with the adapter that SFT made.
    fn grpo_stage(&self, length: usize) -> Stage<super::Grpo> {
        let Tuning { rank, alpha, .. } = self.sft.tuning;
        Stage {
            length,
            tuning: Tuning { rank, alpha, ..self.grpo.tuning.clone() },
            ..self.grpo.clone()
        }
    }
}

/// A line of `stages.jsonl`.
#[derive(serde::Serialize, serde::Deserialize)]
struct Finished {
    stage: String,
}

/// Documents that differ only in their spacing are the same.
fn ensure_apart<'a>(trained: impl Iterator<Item = &'a Record>, test: &[Record]) -> Result<()> {
    let key = |record: &Record| {
        blake3::hash(String::from_iter(record.document.split_whitespace()).as_bytes())
    };
    let trained = HashSet::<_>::from_iter(trained.map(key));
    let shared = test.iter().position(|record| trained.contains(&key(record)));
    ensure!(
        shared.is_none(),
        "the document of test record {} is also trained on; the test needs documents of its own",
        shared.unwrap_or(0) + 1
    );
    Ok(())
}

/// Copies a run's model, and none of its reports.
fn copy_model(from: &Path, to: &Path) -> Result<()> {
    for entry in from.read_dir()? {
        let (entry, others) =
            (entry?, ["settings.json", "metrics.jsonl", "report.html", "checkpoints"]);
        let (path, copy) = (entry.path(), to.join(entry.file_name()));
        match entry.file_name().to_str() {
            Some(name) if others.contains(&name) || name.starts_with('.') => {}
            _ if path.is_dir() => copy_model(&path, &copy)?,
            _ => files::write_whole(&copy, &files::map(&path)?)?,
        }
    }
    Ok(())
}
