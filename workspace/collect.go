package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// MaxInlineBytes is the maximum size of the content that Collect keeps in memory, regardless of the policy.
const MaxInlineBytes = 256 << 20

// CollectOptions are the settings of Collect. The zero value checks and hashes under the Artifacts preset.
type CollectOptions struct {
	// From is the path of the output, a directory or one file, relative to the source. No component of From may be a
	// symlink; the source's parents are not checked. If From is empty, no component of the source may be a symlink.
	From string
	// Dest, if set, is a new or empty directory that receives private copies, atomically and durably. It may not be inside a workspace.
	Dest   string
	Policy audit.Policy
	Hash   digest.Algorithm
	// SkipInvalid collects the valid files, and reports the others as warnings. Exceeding a limit on the entire tree is
	// still an error.
	SkipInvalid bool
	// Inline keeps each file's content in memory, up to MaxInlineBytes in total.
	Inline bool
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// Artifact is a file that a run produced.
type Artifact struct {
	// Name is the path relative to the collected directory.
	Name     string
	Size     int64
	MIMEType string
	Digest   digest.Digest
	// Content is set with CollectOptions.Inline.
	Content []byte
}

// Collected is the result of Collect.
type Collected struct {
	// Path is the absolute path of Dest.
	Path string
	// Artifacts is sorted by name.
	Artifacts []Artifact
	Findings  audit.Findings
}

// Collect copies the output of an untrusted run. Each file is checked, hashed and copied from one descriptor.
func Collect(ctx context.Context, source string, options CollectOptions) (result Collected, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	c := &collector{CollectOptions: options, findings: findings}
	if c.Hash, err = manifest.ParseAlgorithm(options.Hash); err != nil {
		return result, err
	}
	if c.checker, err = rules.Compile(options.Policy, rules.ForCollect); err != nil {
		return result, err
	}
	if c.root, err = c.openOutput(source); err != nil {
		return result, err
	}
	defer c.root.Close()
	defer findings.AddErrorFindings(c.root.Path, &err)
	if err := c.checkDest(ctx); err != nil {
		return result, err
	}
	tree, err := c.selectEntries(ctx)
	if err == nil {
		err = c.copyEntries(ctx, tree)
	}
	if err != nil {
		return result, err
	}
	result.Path, result.Artifacts = c.Dest, []Artifact{}
	for at := range tree.All() {
		if at.Kind == model.File {
			result.Artifacts = append(result.Artifacts, Artifact{
				Name: at.Path(), Size: at.Size, MIMEType: lookUpMIMEType(at.Name), Digest: manifest.New(c.Hash, at.Sum),
				Content: c.contents[at.Entry],
			})
		}
	}
	slices.SortFunc(result.Artifacts, func(a, b Artifact) int { return strings.Compare(a.Name, b.Name) })
	return result, nil
}

type collector struct {
	CollectOptions
	checker *rules.Checker
	root    *disk.Root
	// workspace describes the workspace that contains the source, if any.
	workspace *sys.Stat
	// singleFile is the name in root, if only one file is collected.
	singleFile string
	// emptyDest describes an existing Dest. The directory that replaces Dest inherits its mode and owner.
	emptyDest *sys.Stat
	contents  map[*model.Entry][]byte
	findings  *rules.Findings
}

// openOutput opens the output in source. If the output is missing or unreadable, it adds a finding and returns the error.
func (c *collector) openOutput(source string) (root *disk.Root, err error) {
	if err := c.findWorkspace(source); err != nil {
		return nil, err
	}
	if c.From == "" {
		defer c.findings.AddErrorFindings(source, &err)
		return disk.OpenStrict(source, c.Jobs)
	}
	from, err := cleanRelativePath(c.From, c.findings)
	if err != nil {
		return nil, err
	}
	workspace, err := scan.OpenWithFindings(source, c.Jobs, c.findings)
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	defer c.findings.AddErrorFindings(workspace.Path, &err)
	if stat, err := workspace.StatPath(from); err == nil && stat.Type == sys.TypeFile {
		from, c.singleFile = relpath.Split(from)
	}
	return workspace.OpenSubRoot(from)
}

// findWorkspace sets c.workspace. It fails if path is at or below the mount point of an unmounted overlay, where the output
// would be misreported as missing.
func (c *collector) findWorkspace(path string) error {
	resolved, _ := disk.ResolvePath(path) // Opening path reports any error.
	if enclosing, found := state.FindEnclosingWorkspace(resolved); found {
		if workspace, err := state.OpenWorkspace(enclosing, 0); err == nil {
			c.workspace = &workspace.Root.Stat
			workspace.Root.Close()
		} else if errors.Is(err, state.ErrNotMounted) {
			return err
		}
	}
	return nil
}

func (c *collector) checkDest(ctx context.Context) (err error) {
	if c.Dest == "" {
		return nil
	}
	if c.Dest, err = snapshot.ResolveDestination(ctx, c.Dest, c.findings); err != nil {
		return err
	}
	if c.singleFile == "" && disk.ContainsPath(c.root.Stat, c.Dest) {
		return c.findings.AddViolation(rules.PathsOverlap, "",
			"the destination "+text.QuoteName(c.Dest)+" is inside the collected directory", "name a directory outside it")
	}
	if workspace, found := state.FindEnclosingWorkspace(c.Dest); found {
		return c.findings.AddViolation(rules.PathsOverlap, "", "the destination "+text.QuoteName(c.Dest)+" is inside the workspace "+
			text.QuoteName(workspace)+", so the next reset would delete it", "name a directory outside the workspace")
	}
	if c.workspace != nil && disk.ContainsPath(*c.workspace, c.Dest) { // A bind mount of the workspace has no sidecar record.
		return c.findings.AddViolation(rules.PathsOverlap, "", "the destination "+text.QuoteName(c.Dest)+
			" is inside the source workspace, so the next reset would delete it", "name a directory outside the workspace")
	}
	dest, err := disk.Open(c.Dest, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dest.Close()
	names, err := dest.ListNames("")
	if err != nil {
		return err
	}
	if len(names) > 0 {
		return c.findings.AddViolation(rules.TargetExists, "", "the destination "+text.QuoteName(c.Dest)+" is not empty",
			"name a new or empty directory")
	}
	if here, _ := sys.WorkingDir.StatAt("."); dest.Stat.MountRoot || here.IsSameInode(dest.Stat) {
		return usage.Errorf("%s is a mount point or the current directory, so it cannot be replaced atomically; name a new directory inside it", c.Dest)
	}
	c.emptyDest = &dest.Stat
	return nil
}

// selectEntries applies the policy, and returns the entries to collect.
func (c *collector) selectEntries(ctx context.Context) (*model.Entry, error) {
	job := scan.Job{Checker: c.checker}
	if c.singleFile != "" {
		job.Skip = func(dir, name string, _ bool) bool { return dir != "" || name != c.singleFile }
	}
	if c.SkipInvalid {
		job.Check = func(listed *model.Tree) (rules.Findings, error) { return c.checker.DropInvalidEntries(ctx, listed) }
	}
	tree, err := scan.Run(ctx, disk.Source{Root: c.root}, job, c.findings)
	if err != nil {
		return tree, err
	}
	return tree, c.findings.Err()
}

func selectPrivateMode(entry *model.Entry, _ uint16) uint16 {
	if entry.Kind == model.Dir {
		return 0o700
	}
	return 0o600
}

// allocateContents allocates the inline content, after checking its total size.
func (c *collector) allocateContents(tree *model.Entry) error {
	if tree.Summarize().Bytes > MaxInlineBytes {
		return c.findings.AddViolation(rules.TreeTooLarge, "",
			fmt.Sprintf("contains over %d MiB, the limit of --inline", MaxInlineBytes>>20),
			"collect into a directory, without --inline")
	}
	c.contents = map[*model.Entry][]byte{}
	for at := range tree.All() {
		if at.Kind == model.File {
			c.contents[at.Entry] = make([]byte, at.Size)
		}
	}
	return nil
}

func (c *collector) copyEntries(ctx context.Context, tree *model.Entry) error {
	job := content.NewJob(ctx, c.Hash)
	if c.Inline {
		if err := c.allocateContents(tree); err != nil {
			return err
		}
	}
	bufferOf := func(entry *model.Entry) []byte { return c.contents[entry] }
	files := disk.Source{Root: c.root}
	// checkUnchanged fails if a file that was read has changed after the read.
	checkUnchanged := func(err error) error {
		if err != nil {
			return err
		}
		return c.root.Visit(ctx, tree, disk.Pass{Each: func(w *pool.Worker, d *disk.Dir, entry *model.Entry) error {
			return d.CheckEntry(w, entry, entry.Mode)
		}})
	}
	if c.Dest == "" {
		return checkUnchanged(source.ForEachFile(ctx, c.Jobs, files, tree, nil,
			func(w *pool.Worker, reader source.Reader, dir string, entry *model.Entry) error {
				return source.Read(w, reader, dir, entry, content.Transfer{Job: job, Buffer: bufferOf(entry)})
			}))
	}
	copying := &copier.Copier{Job: job, From: files, ContentBuffer: bufferOf, Mode: selectPrivateMode}
	return copier.CreateDirDurably(ctx, c.Dest, c.Jobs, true, func(temp *disk.Root) error {
		if err := checkUnchanged(copying.Copy(ctx, tree, temp)); err != nil || c.emptyDest == nil {
			return err
		}
		var owner *copier.Owner
		if os.Geteuid() == 0 {
			owner = &copier.Owner{UID: int(c.emptyDest.UID), GID: int(c.emptyDest.GID), RootGroup: c.emptyDest.GID == 0}
		}
		return copier.SetModeAndOwner(temp.Dir(), c.emptyDest.Mode, owner)
	})
}
