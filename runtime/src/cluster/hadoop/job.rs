//! What a job's tasks are told, and what they answer.
//!
//! The job is one file, in the format of saved graphs, that Hadoop copies to every task. A task's only input is its own
//! number, and its answer is lines of text, which Hadoop keeps from just one attempt. Arrays go through neither unless
//! they are small: Streaming cannot give a task the shards of several arrays together, so it reads them itself.

use std::{fmt::Write, io, sync::Arc};

use arraze_compiler::{
    error::Result,
    file,
    graph::{Graph, HostArray},
    records,
    staged::Part,
    target::Rewriting,
    tree::Leaf,
    variants,
};

use crate::{
    array::to_host_array,
    compiled::Compiled,
    io::shards::{Mosaic, Shard, lend},
};

/// The name of the job's file in a task's working directory.
pub const FILE: &str = "job.arraze";
/// A worker of another release refuses the job, since it might compile the graph to other results.
const JOB: &str = concat!("job of arraze ", env!("CARGO_PKG_VERSION"));
const ANSWER: &str = "answer";
/// Streaming holds a line in the JVM's memory.
const BYTES_IN_A_LINE: usize = 1 << 15;

pub struct Job {
    /// The kind of device that tasks run on, if not each node's best.
    pub device: Option<String>,
    pub level: Rewriting,
    /// Where results go that have at least `least_filed_bytes`, and how their names start.
    pub folder: String,
    pub prefix: String,
    pub least_filed_bytes: usize,
    pub orders: Vec<Order>,
}

/// The work of one task. Without a graph, its results are its inputs.
pub struct Order {
    pub graph: Option<Arc<Graph>>,
    pub inputs: Vec<Mosaic>,
    /// How many results after the first are cut to as many rows as the first says.
    pub filtered: usize,
}

/// What a task made, or why it could not.
pub struct Answer(pub Result<Vec<Output>>);

pub enum Output {
    Sent(HostArray),
    Filed(Shard),
}

records! {
    Job { device, level, folder, prefix, least_filed_bytes, orders }
    Order { graph, inputs, filtered }
}

variants! {
    Output {
        "sent" Sent(array),
        "filed" Filed(shard),
    }
}

impl Order {
    /// Reads its inputs, applies `function`, which is its graph on some device, and brings the results to the host.
    pub fn carry_out(&self, function: Option<&Compiled>) -> Result<Vec<HostArray>> {
        let inputs = self.inputs.iter().map(Mosaic::read).collect::<Result<Vec<_>>>()?;
        let Some(function) = function else { return Ok(inputs) };
        let mut results = function.call(inputs.iter().map(lend))?;
        if self.filtered > 0 {
            let rows = results[0].read::<i64>()?[[0]] as usize;
            for result in &mut results[1..=self.filtered] {
                *result = result.first_elements(&Part::Rows(0, 0..rows).of(&result.ty))?;
            }
        }
        results.into_iter().map(|result| to_host_array(Leaf::Device(result))).collect()
    }
}

impl Job {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        file::encode(JOB, self)
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Job> {
        file::decode(JOB, bytes)
    }
}

impl Answer {
    /// Lines of `answer`, the task's number and hexadecimal digits, between tabs.
    pub fn to_lines(&self, task: usize) -> io::Result<String> {
        let mut lines = String::new();
        for bytes in file::encode(ANSWER, &self.0)?.chunks(BYTES_IN_A_LINE) {
            let _ = write!(lines, "{ANSWER}\t{task}\t");
            bytes.iter().for_each(|byte| _ = write!(lines, "{byte:02x}"));
            lines.push('\n');
        }
        Ok(lines)
    }

    /// The answer of each task, all of which must be there. Any other line is what a driver or a kernel printed.
    pub fn from_lines(lines: &str, tasks: usize) -> io::Result<Vec<Answer>> {
        let mut files = vec![Vec::new(); tasks];
        for line in lines.lines().filter_map(|line| line.strip_prefix(ANSWER)) {
            if let Some((task, digits)) = line.trim().split_once('\t')
                && let Some(file) = task.parse().ok().and_then(|task: usize| files.get_mut(task))
            {
                let pair = |start| u8::from_str_radix(digits.get(start..start + 2)?, 16).ok();
                file.extend((0..digits.len()).step_by(2).filter_map(pair));
            }
        }
        let answers = files.iter().enumerate().map(|(task, bytes)| match &bytes[..] {
            [] => Err(io::Error::other(format!("task {task} gave no answer"))),
            bytes => file::decode(ANSWER, bytes)
                .map(Answer)
                .map_err(|cause| io::Error::other(format!("cannot read the answer of task {task}: {cause}"))),
        });
        answers.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_must_answer_in_full() -> io::Result<()> {
        let array = HostArray::new(ndarray::Array::from_iter(0..20_000_i32).into_dyn());
        let lines = Answer(Ok(vec![Output::Sent(array.clone())])).to_lines(0)?;
        let answers = Answer::from_lines(&format!("a driver's warning\n{lines}"), 1)?;
        let [Answer(Ok(outputs))] = &answers[..] else { panic!("there is one answer") };
        assert!(matches!(&outputs[..], [Output::Sent(sent)] if sent.as_bytes() == array.as_bytes()));

        let refusal = |lines, tasks| Answer::from_lines(lines, tasks).err().unwrap().to_string();
        assert_eq!(refusal(&lines, 2), "task 1 gave no answer");
        assert!(refusal(lines.lines().next().unwrap(), 1).contains("the answer of task 0: it is damaged"));
        Ok(())
    }
}
