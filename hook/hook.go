// Package hook manages the plain git hooks that run "snapfreeze audit": pre-commit, pre-merge-commit and, on request,
// pre-push. It honours core.hooksPath and husky, and never overwrites or deletes a hook that it did not write.
//
// It requires git on the PATH. Each hook is replaced atomically, so git never runs a partially written hook,
// but an edit that another program makes during a call may be lost.
package hook

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/policy"
)

// maxScriptBytes is the maximum number of bytes read from an existing hook.
const maxScriptBytes = 64 << 10

// Result describes what Install or Uninstall did.
type Result struct {
	// Path is the path of the pre-commit hook.
	Path string
	// Changed is true if ChangedPaths, which lists the hooks that were written or removed, is not empty.
	Changed      bool
	ChangedPaths []string
	Findings     policy.Findings
}

// InstallOptions are the settings of InstallWithOptions. The zero value is the default.
type InstallOptions struct {
	// PrePush also writes a pre-push hook.
	PrePush bool
	// Force accepts a core.hooksPath that every repository of the user shares.
	Force bool
}

// Install calls [InstallWithOptions] with the default options.
func Install(ctx context.Context, dir, program string) (Result, error) {
	return InstallWithOptions(ctx, dir, program, InstallOptions{})
}

// InstallWithOptions writes the hooks of the repository that contains dir. program is the absolute path of the
// snapfreeze command. If an existing hook does not run the audit, no hook is written.
func InstallWithOptions(ctx context.Context, dir, program string, options InstallOptions) (result Result, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	types := []hookType{preCommit, preMergeCommit}
	if options.PrePush {
		types = append(types, prePush)
	}
	hooksDir, hooks, err := readHooks(ctx, dir, types, findings)
	if err != nil {
		return result, err
	}
	result.Path = hooks[0].path
	if hooksDir.IsShared && !options.Force {
		return result, findings.AddViolation(rules.TargetExists, "",
			"core.hooksPath is set outside this repository, so a hook in "+text.QuoteName(hooksDir.Path)+
				" would run in every repository",
			"add --force to install it for all repositories, or run: git config core.hooksPath .git/hooks")
	}
	for _, hook := range hooks {
		if hook.isThirdParty() && !hook.isCalledBy(hook.content) {
			addThirdPartyError(findings, hook, hook.formatInstallHint())
		}
	}
	if err := findings.Err(); err != nil {
		return result, err
	}
	if isHuskyDir(filepath.Join(hooksDir.Path, "_")) {
		program = "snapfreeze" // Husky's scripts are committed, so they must not contain a local path.
	}
	for _, hook := range hooks {
		script := hook.formatScript(program)
		if hook.isThirdParty() || hook.content == script && hook.isExecutable {
			continue
		}
		if err := writeScript(ctx, hook.path, script); err != nil {
			return result, err
		}
		result.Changed, result.ChangedPaths = true, append(result.ChangedPaths, hook.path)
	}
	return result, nil
}

// Uninstall removes the hooks that Install wrote. It adds an error-level finding for a third-party pre-commit hook, and for
// any other third-party hook that mentions snapfreeze.
func Uninstall(ctx context.Context, dir string) (result Result, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	_, hooks, err := readHooks(ctx, dir, []hookType{preCommit, preMergeCommit, prePush}, findings)
	if err != nil {
		return result, err
	}
	result.Path = hooks[0].path
	for _, hook := range hooks {
		if hook.isGenerated(hook.content) {
			if err := os.Remove(hook.path); err != nil {
				return result, err
			}
			result.Changed, result.ChangedPaths = true, append(result.ChangedPaths, hook.path)
		} else if hook.exists && (hook.hookType == preCommit || strings.Contains(hook.content, "snapfreeze")) {
			addThirdPartyError(findings, hook, "if it calls snapfreeze, delete that line")
		}
	}
	return result, nil
}

// hookFile is the current state of one hook.
type hookFile struct {
	hookType
	path                 string
	exists, isExecutable bool
	// content is "" unless the hook is a regular file.
	content string
}

func (h hookFile) isThirdParty() bool { return h.exists && !h.isGenerated(h.content) }

func addThirdPartyError(findings *rules.Findings, hook hookFile, hint string) {
	findings.Add(rules.TargetExists, rules.Error, "",
		text.QuoteName(hook.path)+" was not written by snapfreeze, or has been edited, so it is left unchanged", hint)
}

// readHooks returns the directory for the user's hooks in the repository that contains dir, and the hook file for each of types.
func readHooks(ctx context.Context, dir string, types []hookType, findings *rules.Findings,
) (hooksDir git.HooksDirectory, hooks []hookFile, err error) {
	if err := disk.CheckPlatform(); err != nil {
		return hooksDir, nil, err
	}
	repo := git.Repo{Dir: dir, Warnings: new(git.Warnings)}
	hooksDir, err = repo.FindHooksDirectory(ctx)
	findings.AddGitWarnings(repo.Warnings.Lines())
	if isHuskyDir(hooksDir.Path) {
		hooksDir.Path = filepath.Dir(hooksDir.Path)
	}
	for _, hookType := range types {
		hook := hookFile{hookType: hookType, path: filepath.Join(hooksDir.Path, hookType.name)}
		if err == nil {
			err = hook.load(ctx)
		}
		hooks = append(hooks, hook)
	}
	return hooksDir, hooks, err
}

func (h *hookFile) load(ctx context.Context) error {
	info, err := os.Lstat(h.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if h.exists = err == nil; err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := disk.OpenInput(ctx, h.path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxScriptBytes))
	h.content, h.isExecutable = string(content), info.Mode()&0o100 != 0
	return err
}

func writeScript(ctx context.Context, path, script string) error {
	if err := os.MkdirAll(filepath.Dir(path), os.ModePerm); err != nil {
		return err
	}
	resolvedPath, err := disk.ResolvePath(path)
	if err != nil {
		return err
	}
	pending, err := disk.CreatePendingFile(ctx, resolvedPath, 0o777)
	if err != nil {
		return err
	}
	defer pending.Discard()
	if _, err := pending.WriteString(script); err != nil {
		return err
	}
	return pending.Publish()
}

// isHuskyDir reports whether husky generates the hooks in dir. Each such hook runs the user's script with the same
// name in dir's parent.
func isHuskyDir(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, "husky.sh"))
	return filepath.Base(dir) == "_" && (err == nil || filepath.Base(filepath.Dir(dir)) == ".husky")
}
