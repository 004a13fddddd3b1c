package git

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

const unshallowHint = "fetch the full history with git fetch --unshallow, or with fetch-depth: 0 in actions/checkout"

// refPatterns lists the refs that a short name can resolve to, as documented in gitrevisions(7).
var refPatterns = []string{"refs/%s", "refs/tags/%s", "refs/heads/%s", "refs/remotes/%s", "refs/remotes/%s/HEAD"}

// ResolveCommit returns the full id of the commit that revision names.
// A name that resolves to several different commits causes an error that matches fs.ErrInvalid.
func (r Repo) ResolveCommit(ctx context.Context, revision string) (string, error) {
	return r.resolveRevision(ctx, revision, "^{commit}")
}

// ResolveHead returns the id of HEAD's commit, which no ref called HEAD can shadow.
func (r Repo) ResolveHead(ctx context.Context) (string, error) {
	id, err := r.peelRevision(ctx, "HEAD", "^{commit}")
	return id, r.wrapResolveError(ctx, "HEAD", err)
}

// resolveRevision returns the id of the object that revision names, peeled by peelSuffix.
func (r Repo) resolveRevision(ctx context.Context, revision, peelSuffix string) (string, error) {
	if revision == "" {
		return "", usage.Errorf("the revision must not be empty")
	}
	probe := r
	// A full object id is never ambiguous.
	probe.Warnings, probe.detectsAmbiguousRefs = new(Warnings), !isID(revision)
	id, err := probe.peelRevision(ctx, revision, peelSuffix)
	if err != nil {
		return "", r.wrapResolveError(ctx, revision, err)
	}
	var otherWarnings stderrBuffer
	for _, line := range probe.Warnings.Lines() {
		rest, hasPrefix := strings.CutPrefix(line, "warning: refname '")
		if name, hasSuffix := strings.CutSuffix(rest, "' is ambiguous."); !hasPrefix || !hasSuffix {
			otherWarnings.text = append(otherWarnings.text, line+"\n"...)
		} else if err := r.checkRevisionUnambiguous(ctx, revision, name, peelSuffix, id); err != nil {
			return "", err
		}
	}
	return id, r.checkExit("rev-parse", nil, &otherWarnings)
}

// errNoSuchRevision is the result of a revision that git does not find, with no other error.
var errNoSuchRevision = errors.New("no such revision")

// peelRevision returns the id that git chooses for revision, peeled by peelSuffix.
func (r Repo) peelRevision(ctx context.Context, revision, peelSuffix string) (string, error) {
	if peelSuffix != "" && strings.Contains(revision, ":") { // A suffix would extend the text in ":/text" or "REV:path".
		id, err := r.peelRevision(ctx, revision, "")
		if err != nil {
			return "", err
		}
		revision, r.detectsAmbiguousRefs = id, false
	}
	// --quiet would also suppress the warning about an ambiguous name.
	ids, err := r.readFields(ctx, "rev-parse", "--verify", "--end-of-options", revision+peelSuffix)
	failure, failed := errors.AsType[*commandError](err)
	switch {
	case failed && slices.Equal(failure.stderrLines, []string{"fatal: Needed a single revision"}):
		return "", errNoSuchRevision
	case err != nil:
		return "", err
	case len(ids) != 1 || !isID(ids[0]):
		return "", errNoSuchRevision
	}
	return ids[0], nil
}

func (r Repo) wrapResolveError(ctx context.Context, revision string, err error) error {
	isAmbiguousID := func(line string) bool {
		return strings.HasPrefix(line, "error: short ") && strings.HasSuffix(line, " is ambiguous")
	}
	if failure, ok := errors.AsType[*commandError](err); ok && slices.ContainsFunc(failure.stderrLines, isAmbiguousID) {
		return usage.Errorf("the revision %q is ambiguous; use a longer object id (%v)", revision, err)
	}
	if errors.Is(err, errNoSuchRevision) {
		var isShallow bool
		if isShallow, err = r.isShallow(ctx); isShallow {
			return fmt.Errorf("cannot find the revision %q in this shallow clone; check its name, and %s", revision,
				unshallowHint)
		} else if err == nil {
			return fmt.Errorf("cannot find the revision %q; check its name, or get it with git fetch", revision)
		}
	}
	if err != nil {
		return fmt.Errorf("resolve the revision %q: %w", revision, err)
	}
	return nil
}

// checkRevisionUnambiguous fails unless revision resolves to chosenID for every ref and object that matches the ambiguous name.
func (r Repo) checkRevisionUnambiguous(ctx context.Context, revision, name, peelSuffix, chosenID string) error {
	suffix, hasName := strings.CutPrefix(revision, name)
	if !hasName { // For example, git expands @{upstream} to a short name.
		return usage.Errorf("the revision %q uses the ambiguous name %q; use a full ref name", revision, name)
	}
	candidates, err := r.listRevisionCandidates(ctx, name)
	if err != nil {
		return fmt.Errorf("resolve the revision %q: %w", revision, err)
	}
	var meanings []string
	agree := true
	for _, candidate := range candidates {
		probe := r
		probe.Warnings = new(Warnings)
		id, err := probe.peelRevision(ctx, candidate+suffix, peelSuffix)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil: // The candidate exists, but does not resolve with this suffix.
			meanings, agree = append(meanings, candidate+suffix+" does not resolve"), false
		default:
			meanings, agree = append(meanings, candidate+suffix+" is "+AbbreviateID(id)), agree && id == chosenID
		}
	}
	if agree {
		return nil
	}
	return usage.Errorf("the revision %q is ambiguous: %s; use a full ref name or object id", revision,
		strings.Join(meanings, ", "))
}

// listRevisionCandidates returns the existing refs that match name, and the ids of the commits that name abbreviates.
func (r Repo) listRevisionCandidates(ctx context.Context, name string) ([]string, error) {
	var candidates []string
	for _, pattern := range refPatterns {
		candidates = append(candidates, fmt.Sprintf(pattern, name))
	}
	refs, err := r.readFields(ctx, append([]string{"for-each-ref", "--format=%(refname)"}, candidates...)...)
	meanings := slices.DeleteFunc(refs, func(ref string) bool { return !slices.Contains(candidates, ref) })
	const minAbbreviation = 4
	if err != nil || len(name) < minAbbreviation || !isHex(strings.ToLower(name)) {
		return meanings, err
	}
	ids, err := r.readFields(ctx, "rev-parse", "--disambiguate="+name)
	for _, id := range ids {
		if _, err := r.peelRevision(ctx, id, "^{commit}"); err == nil { // Blobs and trees are not candidates.
			meanings = append(meanings, id)
		}
	}
	return meanings, err
}

func (r Repo) isShallow(ctx context.Context) (bool, error) {
	fields, err := r.readFields(ctx, "rev-parse", "--is-shallow-repository")
	return slices.Contains(fields, "true"), err
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

func isID(text string) bool {
	return (len(text) == 2*sha1Size || len(text) == 2*sha256Size) && isHex(text)
}

// AbbreviateID returns the prefix of an object id that messages show.
func AbbreviateID(id string) string { return id[:12] }
