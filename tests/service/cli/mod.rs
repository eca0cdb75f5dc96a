//! The command line as a client of the running service: in a script, and on a terminal.

mod commands;
mod sources;
mod terminal;

use std::{
    fs,
    io::{Seek, Write},
    process::Command,
};

use tempfile::TempDir;

use crate::support::*;

/// A working folder, in which `kubeplan` means the stack's service.
struct Shell<'a> {
    stack: &'a Stack<'a>,
    folder: TempDir,
}

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl<'a> Shell<'a> {
    fn of(stack: &'a Stack<'a>) -> Self {
        Self { stack, folder: scratch() }
    }

    fn write(&self, name: &str, content: impl Body) {
        let file = self.folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, content.into_bytes())).unwrap();
    }

    /// `STACK` in a command line stands for the stack's name, which is its namespace's too.
    fn expand(&self, line: &str) -> String {
        line.replace("STACK", &self.stack.name)
    }

    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder).env("KUBEPLAN_URL", self.stack.app.url()).env("KUBEPLAN_TOKEN", ADMIN_TOKEN);
        command
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.prepare(self.stack.app.command());
        command.args(self.expand(arguments).split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    fn pipe(&self, input: impl Body, arguments: &str) -> Ran {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&input.into_bytes()).and_then(|()| file.rewind()).unwrap();
        Ran::of(self.command(arguments).stdin(file))
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let done = command.output().unwrap();
        assert_eq!(find_secret(&done.stdout).or(find_secret(&done.stderr)), None);
        let [stdout, stderr] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: done.status.code(), stdout, stderr }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn fails(self, words: &str) {
        assert_contains(self.exits(1).stderr, words);
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }
}
