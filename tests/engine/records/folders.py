"""A lab's Qubex folder in a real Git repository, with a remote and a colleague's clone."""

import subprocess

FILES = {
    "qubit_frequency.yaml": "# Bare\nmeta:\n  unit: GHz\ndata:\n  Q0: 4.9  # drifts\n  Q1: null\n",
    "control_frequency.yaml": "meta: {unit: MHz}\ndata:\n  0: 4900\n  1: 4950\n",
    "readout_frequency.yaml": "meta:\n  unit: GHz\ndata:\n  Q0: 7.1\n",
}


def git(folder, *arguments):
    identity = ["-c", "user.name=lab", "-c", "user.email=lab@example.org"]
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    )
    return done.stdout.rstrip()


def fill(folder, files=FILES):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


class LabRepository:
    def __init__(self, root):
        self.remote, self.clone, self.other = root / "remote.git", root / "lab", root / "other"
        self.folder = self.clone / "chip" / "params"

    @classmethod
    def create(cls, root, files=FILES):
        made = cls(root)
        git(root, "init", "--template=", "--bare", "-b", "main", "remote.git")
        git(root, "init", "--template=", "-b", "main", "lab")
        fill(made.folder, files)
        (made.clone / "notes.txt").write_text("notes\n")
        made.git("add", ".")
        made.git("commit", "-m", "Start")
        made.git("remote", "add", "origin", "../remote.git")
        made.git("push", "-u", "origin", "main")
        git(root, "clone", "--template=", "remote.git", "other")
        git(made.other, "remote", "set-url", "origin", "../remote.git")

    def git(self, *arguments):
        return git(self.clone, *arguments)

    def snapshot(self):
        return contents(self.folder), self.git("status", "--porcelain=2", "--branch")

    def hook(self, name, script, remote=False):
        path = (self.remote if remote else self.clone / ".git") / "hooks" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def colleague_pushes(self, name, text):
        (self.other / "chip" / "params" / name).write_text(text)
        git(self.other, "commit", "-am", "Edit by hand")
        git(self.other, "push")
        return git(self.other, "rev-parse", "HEAD")
