// Package taskfile reads and writes .snapfreeze-task.json, which records how a snapshot is applied to a workspace.
package taskfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// Name is the task file's name in a snapshot's root.
const Name = rules.TaskFileName

// DependenciesDir is the directory in which a snapshot stores its dependencies.
const DependenciesDir = "dependencies"

// The labels that change how a snapshot is staged.
const (
	CommitLabel = "commit"
	TagLabel    = "tag"
)

// Dependency is a file or directory of the source that is staged at Target in the workspace.
type Dependency struct {
	Source string `json:"source"`
	// Target defaults to Source.
	Target string `json:"target"`
}

// GetDependencyPath returns the path at which a snapshot stores the dependency with this target.
func GetDependencyPath(target string) string { return relpath.Join(DependenciesDir, target) }

// Task records what a capture selected, and its labels. Paths are relative, without "..".
type Task struct {
	// Copy lists the selected paths. An empty list selects everything.
	Copy         []string          `json:"copy"`
	Dependencies []Dependency      `json:"dependencies"`
	Labels       map[string]string `json:"labels"`
}

// IsZero reports whether t is empty, and so needs no task file.
func (t Task) IsZero() bool { return len(t.Copy)+len(t.Dependencies)+len(t.Labels) == 0 }

// ListTargets returns the workspace paths of the dependencies.
func (t Task) ListTargets() (targets []string) {
	for _, dependency := range t.Dependencies {
		targets = append(targets, dependency.Target)
	}
	return targets
}

func cleanPath(path string, findings *rules.Findings) string {
	cleaned, inside := relpath.Clean(path)
	if !inside || path == "" {
		findings.Add(rules.PathEscapes, rules.Error, path, "is empty, absolute or has a .. component",
			"specify a path relative to the source")
		return path
	}
	if len(cleaned) > model.MaxPathBytes || strings.Count(cleaned, "/") >= model.MaxDepth {
		cleaned = cleaned[:min(len(cleaned), 200)]
		findings.Add(rules.PathTooLong, rules.Error, cleaned,
			fmt.Sprintf("is the prefix of a path that exceeds %d bytes or %d levels", model.MaxPathBytes, model.MaxDepth), "shorten it")
	}
	return cleaned
}

// normalize returns t with its paths cleaned and sorted, and a finding for each invalid path.
func (t Task) normalize() (result Task, findings rules.Findings) {
	result.Labels = t.Labels
	for _, path := range t.Copy {
		result.Copy = append(result.Copy, cleanPath(path, &findings))
	}
	for _, dependency := range t.Dependencies {
		dependency = Dependency{
			Source: cleanPath(dependency.Source, &findings),
			Target: cleanPath(cmp.Or(dependency.Target, dependency.Source), &findings),
		}
		if dependency.Source == "" || dependency.Target == "" || relpath.IsWithin(dependency.Target, Name) {
			findings.Add(rules.PathsOverlap, rules.Error, dependency.Target,
				"a dependency cannot be the root, or the task file", "name a path below the root")
		}
		result.Dependencies = append(result.Dependencies, dependency)
	}
	slices.Sort(result.Copy)
	slices.SortFunc(result.Dependencies, func(a, b Dependency) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Target, b.Target))
	})
	targets := result.ListTargets()
	copiedOnly := slices.DeleteFunc(slices.Clone(result.Copy), func(path string) bool { return slices.Contains(targets, path) })
	findings = slices.Concat(findings,
		findOverlaps(result.Copy, result.Copy, "copy path"),
		findOverlaps(targets, targets, "dependency target"),
		findOverlaps(copiedOnly, targets, "dependency target"))
	if slices.Equal(result.Copy, []string{""}) {
		result.Copy = nil
	}
	return result, findings
}

// findOverlaps reports each of paths that is below one of others, or occurs twice in others.
func findOverlaps(paths, others []string, description string) (findings rules.Findings) {
	count := map[string]int{}
	for _, other := range others {
		count[other]++
	}
	for _, path := range paths {
		overlap, found := path, count[path] > 1
		for !found && overlap != "" {
			overlap, _ = relpath.Split(overlap)
			found = count[overlap] > 0
		}
		if found {
			findings.Add(rules.PathsOverlap, rules.Error, path,
				"overlaps the "+description+" "+text.QuoteName(cmp.Or(overlap, ".")), "keep only one of them")
		}
	}
	return findings
}

// ValidateTask normalizes a task that came from options. Its errors match fs.ErrInvalid.
func ValidateTask(t Task) (Task, error) {
	if len(t.Dependencies) > MaxDependencies {
		return Task{}, usage.Errorf("a task may have at most %d dependencies, got %d", MaxDependencies, len(t.Dependencies))
	}
	task, findings := t.normalize()
	if len(findings) > 0 {
		first := findings[0]
		return Task{}, usage.Errorf("%s %s; %s [%s]", first.Path, first.Message, first.Hint, first.Rule)
	}
	if value, hasEmptyKey := task.Labels[""]; hasEmptyKey {
		return Task{}, usage.Errorf("the label with the value %.100q has an empty key", value)
	}
	values := slices.Concat(task.Copy, slices.Collect(maps.Keys(task.Labels)), slices.Collect(maps.Values(task.Labels)))
	for _, dependency := range task.Dependencies {
		values = append(values, dependency.Source, dependency.Target)
	}
	for _, value := range values {
		if !utf8.ValidString(value) {
			return Task{}, usage.Errorf("copy paths, dependencies and labels must be valid UTF-8, got %.100q", value)
		}
	}
	if size := len(File{Task: task}.Encode()); size > MaxTaskBytes {
		return Task{}, usage.Errorf("the task file would be %s, over the limit of %s",
			text.FormatSize(int64(size)), text.FormatSize(MaxTaskBytes))
	}
	return task, nil
}
