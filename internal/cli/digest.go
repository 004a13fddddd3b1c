package cli

import (
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/digest"
)

func newDigestCommand() *command {
	return &command{
		name: "digest", args: "DIR", minArgs: 1, run: runDigest,
		summary: "print a tree's digest, its manifest, or a list for another tool",
		details: "Changes nothing. Refuses special files. Of the policy, only the excludes and the limits apply.",
		example: "snapfreeze digest assets --format sha256sum -o SHA256SUMS",
		flags: newDigestPolicyFlags(
			newStringFlag("output", "also write the manifest or list to `FILE`; - prints it instead of the digest", "o"),
			newHashFlag(),
			newStringFlag("format", "write a list in `FORMAT`: b3sum, sha256sum or mtree"),
		),
	}
}

func runDigest(c *invocation) (err error) {
	options := digest.Options{Hash: c.getHash(), Format: c.getListFormat(), Jobs: c.getJobs()}
	options.Policy, err = c.loadPolicy()
	if err != nil {
		return err
	}
	if err := c.checkDigestRules(); err != nil {
		return err
	}
	options.OutputPath, options.Output, err = c.parseOutputFlag(options.Format != digest.Native)
	if err != nil {
		return err
	}
	result, err := digest.Dir(c.ctx, c.args[0], options)
	c.result.Findings, c.result.Digest = result.Findings, result.Digest
	if err == nil && options.Output != c.Stdout {
		c.result.Lines = []string{result.Digest.String()}
	}
	return c.summarizeRefusal("no digest", err)
}

// newDigestPolicyFlags calls appendPolicyFlags on flags, and removes the flags that only the symlink and extension rules read.
func newDigestPolicyFlags(flags ...cli.Flag) []cli.Flag {
	return slices.DeleteFunc(appendPolicyFlags(flags...), func(flag cli.Flag) bool {
		return slices.Contains([]string{"symlinks-under", "allow-target", "extensions"}, flag.Names()[0])
	})
}

// checkDigestRules rejects a --rule or --allow that would have no effect. A policy file may name any rule,
// since several commands share it.
func (c *invocation) checkDigestRules() error {
	overrides, err := c.parsePolicyFlags()
	rules := slices.Sorted(maps.Keys(overrides.Rules))
	for _, waiver := range overrides.Allow {
		rules = append(rules, waiver.Rule)
	}
	for _, rule := range rules {
		if !digest.AppliesRule(rule) {
			return usageErrorf("digest does not apply the rule %s; use audit to check it", rule)
		}
	}
	return err
}
