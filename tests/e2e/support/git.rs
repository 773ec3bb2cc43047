//! A git repository of skills.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::write;

pub fn bundle(name: &str, text: &str) -> String {
    format!("---\nname: {name}\ndescription: Helps with {name}.\n---\n{text}\n")
}

pub struct Repository {
    pub folder: PathBuf,
    pub url: String,
    /// Each commit is a day later than the last.
    day: u8,
}

impl Repository {
    /// With the bundles `skills/tea` and `skills/pdf`.
    pub fn new(parent: &Path) -> Self {
        let folder = parent.join("upstream");
        std::fs::create_dir_all(&folder).unwrap();
        let mut repository = Self { url: format!("file://{}", folder.display()), folder, day: 0 };
        repository.git("init --quiet --initial-branch main");
        let (tea, pdf) = (bundle("tea", "Brew."), bundle("pdf", "Merge."));
        repository.commit(&[
            ("skills/tea/SKILL.md", &tea),
            ("skills/pdf/SKILL.md", &pdf),
            ("skills/pdf/forms.md", "Fill it in.\n"),
        ]);
        repository
    }

    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=A",
            "-c",
            "user.email=a@example.com",
            "-c",
            "commit.gpgsign=false",
        ])
        .args(line.split(' '));
        let output = git
            .current_dir(&self.folder)
            .env("GIT_COMMITTER_DATE", format!("2026-01-{:02}T00:00:00Z", self.day.max(1)))
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Returns the commit.
    pub fn commit(&mut self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, text)| write(self.folder.join(path), text));
        self.day += 1;
        self.git("add --all");
        self.git("commit --quiet --message change");
        self.git("rev-parse HEAD")
    }
}
