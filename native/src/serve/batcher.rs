//! One thread owns the device, and runs the windows of every waiting request together.

use std::sync::{Arc, mpsc};

use h2s_core::Error;
use h2s_core::highlight::Highlighter;
use h2s_core::model::{Outputs, Runner, Sequence};
use tokio::sync::oneshot;

struct Job {
    runner: Arc<dyn Runner>,
    batch: Vec<Sequence>,
    reply: oneshot::Sender<Result<Vec<Vec<f32>>, String>>,
}

struct Batched {
    runner: Arc<dyn Runner>,
    jobs: mpsc::Sender<Job>,
}

pub(super) fn batched(highlighter: Highlighter) -> Highlighter {
    let (jobs, waiting) = mpsc::channel();
    std::thread::spawn(move || work(&waiting));
    highlighter
        .map_models(|model| model.map_runner(|runner| Batched { runner, jobs: jobs.clone() }))
}

fn work(waiting: &mpsc::Receiver<Job>) {
    let mut jobs = Vec::new();
    loop {
        if jobs.is_empty() {
            let Ok(job) = waiting.recv() else { return };
            jobs.push(job);
        }
        jobs.extend(waiting.try_iter());
        let runner = jobs[0].runner.clone();
        let mut taken =
            Vec::from_iter(jobs.extract_if(.., |job| Arc::ptr_eq(&job.runner, &runner)));
        taken.retain(|job| !job.reply.is_closed());
        let batch = Vec::from_iter(taken.iter().flat_map(|job| job.batch.iter().cloned()));
        let mut outputs = pollster::block_on(runner.run(&batch)).map(Vec::into_iter);
        for Job { batch, reply, .. } in taken {
            let own = outputs.as_mut().map(|outputs| outputs.take(batch.len()).collect());
            // The client may have left meanwhile.
            reply.send(own.map_err(|error| error.to_string())).ok();
        }
    }
}

impl Runner for Batched {
    fn run<'a>(&'a self, batch: &'a [Sequence]) -> Outputs<'a> {
        Box::pin(async move {
            let (reply, outputs) = oneshot::channel();
            self.jobs.send(Job { runner: self.runner.clone(), batch: batch.into(), reply }).ok();
            outputs
                .await
                .unwrap_or_else(|_| Err("its thread has stopped".into()))
                .map_err(Error::Device)
        })
    }

    fn batch_tokens(&self) -> usize {
        self.runner.batch_tokens()
    }
}
