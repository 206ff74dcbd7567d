"""The few things that apply does in a lab's Git repository."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from qubitune.engine.apply.git_locks import remove_stale_locks
from qubitune.model.errors import ConflictError, UnavailableError

TRAILER = "Qubitune-Apply"
_TIMEOUT_S = 120
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
# A Git hook that calls qubitune passes these on, and they would point at the hook's repository.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class _KilledError(UnavailableError):
    """Git had no chance to remove its locks."""


class Repository:
    """Files are named relative to `folder`, which may lie anywhere in the working tree."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.inherited: tuple[int, ...] = ()
        """File descriptors that each Git command keeps open."""
        self.directory = Path(self._git("rev-parse", "--absolute-git-dir"))
        self._begun = self.directory / ".qubitune-apply.git"
        """Names a command that takes Git's locks, for as long as it has not ended by itself."""

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """None if there is none, or if it ignores the folder and so tracks nothing in it."""
        if not any((each / ".git").exists() for each in (folder, *folder.parents)):
            return None
        found = cls(folder)
        ignored = not found._git("ls-files") and found._git("ls-files", "-oi", "--exclude-standard")
        return None if ignored else found

    @property
    def was_cut_off(self) -> bool:
        return self._begun.exists()

    def clean_up(self) -> None:
        """After a Git command of ours was killed. Only for whoever holds the lab's folder."""
        if not self.was_cut_off:
            return
        common = (self._folder / self._git("rev-parse", "--git-common-dir")).resolve()
        listed = self._git("worktree", "list", "--porcelain").splitlines()
        trees = [Path(line.partition(" ")[2]) for line in listed if line.startswith("worktree ")]
        remove_stale_locks([self.directory, common], trees, self._begun.stat(), 2 * _TIMEOUT_S)
        if self._begun.read_text() == "merge":
            self._begun.touch()
            with suppress(UnavailableError):  # Someone has since moved to another branch.
                Repository(Path(self._git("rev-parse", "--show-toplevel")))._undo_half_pull()
        self._begun.unlink()

    def _undo_half_pull(self) -> None:
        """From the top of the tree. A file that holds anything but the pull's work is left."""
        changes = self._git("diff", "--raw", "-z", "--no-abbrev", "--no-renames", "HEAD", "@{u}")
        fields, pulled = changes.split("\0")[:-1], []
        for change, file in zip(fields[::2], fields[1::2], strict=True):
            path, blob = self._folder / file, change.split()[3]
            if not path.exists() or (
                path.is_file()
                and (not path.stat().st_size or self._git("hash-object", "--", file) == blob)
            ):
                path.unlink(missing_ok=True)
                pulled.append(file)
        if pulled:
            self._git("reset", "--quiet", "--", *pulled)
            tracked = self._git("ls-files", "-z", "--", *pulled)
            self._git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=tracked)

    def head(self) -> str:
        return self._git("rev-parse", "--verify", "HEAD")

    def first_commit(self) -> str:
        return self._git("rev-list", "--first-parent", "--max-parents=0", "HEAD")

    def covered(self, files: Sequence[str]) -> list[str]:
        """Leaves out a file beyond the folder that Git ignores, or that is not in its tree."""
        top = Path(self._git("rev-parse", "--show-toplevel"))
        paths = {file: (self._folder / file).resolve() for file in files}
        return [
            file
            for file, path in paths.items()
            if path.is_relative_to(self._folder.resolve())
            or (path.is_relative_to(top) and not self._ignores(file))
        ]

    def unstage(self, new_files: Sequence[str]) -> None:
        if files := self.covered(new_files):
            self._change("rm", "--quiet", "--cached", "--force", "--ignore-unmatch", "--", *files)

    def pull(self) -> None:
        """Only ever fast-forwards, which Git refuses if that would touch an uncommitted edit."""
        if any((self.directory / name).exists() for name in _UNFINISHED):
            raise ConflictError("a Git merge or rebase is unfinished; finish or abort it")
        if self._upstream():
            self.fetch()
            if self._git("rev-list", "-1", "HEAD..@{upstream}"):
                if self._git("rev-list", "-1", "@{upstream}..HEAD"):
                    raise ConflictError(
                        "the Git branch and its remote have each gained commits; merge them first"
                    )
                careful = ("--ff-only", "--no-autostash", "--no-overwrite-ignore")
                self._change("merge", "--quiet", *careful, "@{upstream}")

    def fetch(self) -> None:
        if upstream := self._upstream():
            self._change("fetch", "--quiet", "--", upstream[0])

    def require_unedited(self, files: Sequence[str]) -> None:
        listing = self._git("status", "--porcelain", "-z", "-uall", "--ignored", "--", *files)
        if edited := [Path(entry[3:]).name for entry in listing.split("\0") if entry]:
            raise ConflictError(
                f"{', '.join(edited)}: not committed to Git as it stands; commit or undo that edit"
            )
        tagged = self._git("ls-files", "-v", "-z", "--", *files).split("\0")
        if hidden := [entry[2:] for entry in tagged if entry and entry[0] != "H"]:
            raise ConflictError(
                f"{', '.join(hidden)}: Git is told to overlook edits to it; clear its "
                "assume-unchanged or skip-worktree flag"
            )

    def require_pushable(self) -> None:
        if not (upstream := self._upstream()):
            raise ConflictError("the Git branch has no upstream to push to")
        # As Git's own push refuses: a trial branch tracks the one that it was made from.
        if upstream[1] != (own := self._git("symbolic-ref", "HEAD")):
            raise ConflictError(f"a push from {own} would go to {upstream[1]}; push it yourself")
        others = ("--invert-grep", f"--grep=^{TRAILER}: ", "@{upstream}..HEAD")
        if unpushed := self._git("log", "-1", "--format=%h %s", *others):
            raise ConflictError(
                f"a push would also publish the Git commit {unpushed}; push that one yourself"
            )

    def commit(self, files: Sequence[str], message: str, apply_id: str, author: str) -> str:
        """Whatever else is staged stays staged, and out of the commit."""
        identity = []
        for key, stand_in in (("user.name", author), ("user.email", "qubitune@localhost")):
            if not self._git("config", "--default=", "--get", key):
                identity += ["-c", f"{key}={stand_in}"]
        text = f"{message}\n\n{TRAILER}: {apply_id}\n"
        self._change("add", "--intent-to-add", "--", *files)
        self._change("commit", "-q", "--only", "-F-", "--", *files, options=identity, stdin=text)
        return self.head()

    def holds_only(self, commit: str, base: str, files: Sequence[str]) -> bool:
        """False if a hook or a person added something while the commit was being made."""
        everywhere = self._git("diff", "--name-only", "--no-relative", base, commit)
        ours = self._git("diff", "--name-only", "--no-relative", base, commit, "--", *files)
        return everywhere == ours and self._git("rev-parse", f"{commit}^") == base

    def commit_of(self, apply_id: str, base: str) -> str | None:
        wanted = ("--fixed-strings", f"--grep={TRAILER}: {apply_id}")
        return self._git("rev-list", "-1", *wanted, f"{base}..HEAD") or None

    def push(self, commit: str) -> None:
        remote, branch = self._upstream() or ("", "")
        try:
            self._change("push", "--quiet", "--no-follow-tags", "--", remote, f"{commit}:{branch}")
        except UnavailableError as failure:
            # The push may have arrived, and only its answer been lost.
            try:
                self.fetch()
            except UnavailableError:
                raise failure from None
            if not self.is_published(commit):
                raise

    def is_published(self, commit: str) -> bool:
        return bool(self._upstream()) and not self._git("rev-list", f"@{{upstream}}..{commit}")

    def contains(self, commit: str) -> bool:
        """Whether the branch descends from it. It may be of another repository altogether."""
        try:
            self._git("merge-base", "--is-ancestor", commit, "HEAD")
        except UnavailableError:
            return False
        return True

    def withdraw(self, commit: str, files: Sequence[str]) -> None:
        """Takes the last commit back, and leaves the working tree alone."""
        self._change("reset", "--quiet", f"{commit}^", "--", *files)
        self._change("update-ref", "-m", "qubitune: undo an apply", "HEAD", f"{commit}^", commit)

    def _ignores(self, file: str) -> bool:
        """Also if it is not there yet."""
        try:
            return bool(self._git("check-ignore", "--", file, options=["--no-literal-pathspecs"]))
        except UnavailableError:  # Which is how it says no.
            return False

    def _upstream(self) -> tuple[str, str] | None:
        """The remote, and the branch there."""
        branch = self._git("branch", "--show-current")
        if not branch:
            raise ConflictError("the Git repository is not on a branch; switch to one")
        fields = "--format=%(upstream:remotename) %(upstream:remoteref)"
        found = self._git("for-each-ref", fields, f"refs/heads/{branch}").split()
        return (found[0], found[1]) if found else None

    def _change(self, *arguments: str, options: Sequence[str] = (), stdin: str = "") -> None:
        self.clean_up()
        self._begun.write_text(arguments[0])
        try:
            self._git(*arguments, options=options, stdin=stdin)
        except UnavailableError as error:
            if isinstance(error, _KilledError):
                self.clean_up()
            self._begun.unlink(missing_ok=True)
            raise
        self._begun.unlink()

    def _git(self, *arguments: str, options: Sequence[str] = (), stdin: str = "") -> str:
        environment = {k: v for k, v in os.environ.items() if k not in _REDIRECTIONS}
        try:
            done = subprocess.run(
                ["git", "--literal-pathspecs", *options, *arguments],
                cwd=self._folder,
                env=environment | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"},
                input=stdin,
                pass_fds=self.inherited,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise _KilledError(f"git {arguments[0]} took over {_TIMEOUT_S} s") from None
        except OSError as error:
            raise UnavailableError(f"git cannot be run: {error.strerror}") from None
        if done.returncode < 0:
            raise _KilledError(f"git {arguments[0]} was killed")
        if done.returncode:
            said = (done.stderr or done.stdout).splitlines()
            cause = " ".join(line.strip() for line in said if not line.startswith("hint:"))
            raise UnavailableError(f"git {arguments[0]} failed: {cause}")
        return done.stdout.rstrip("\n")
