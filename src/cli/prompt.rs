//! Asking the person at the terminal.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Write},
};

use anyhow::Context;

pub struct Prompt {
    answers: Box<dyn BufRead>,
}

impl Prompt {
    /// When the manifests come on standard input, the answers come from the controlling terminal.
    pub fn open(stdin_is_taken: bool) -> anyhow::Result<Self> {
        let answers: Option<Box<dyn BufRead>> = match io::stderr().is_terminal() {
            true if stdin_is_taken => File::open("/dev/tty").ok().map(|tty| Box::new(BufReader::new(tty)) as _),
            true if io::stdin().is_terminal() => Some(Box::new(BufReader::new(io::stdin()))),
            _ => None,
        };
        Ok(Self {
            answers: answers.context("there is no terminal to ask on. To apply without being asked, give --yes")?,
        })
    }

    /// Whether the answer is exactly `word`.
    pub fn confirms(&mut self, question: &str, word: &str) -> anyhow::Result<bool> {
        let mut answer = String::new();
        write!(io::stderr(), "\n{question} Type {word} to go on: ")?;
        self.answers.read_line(&mut answer).context("cannot read the answer")?;
        writeln!(io::stderr())?;
        Ok(answer.trim() == word)
    }
}
