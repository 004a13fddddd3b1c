package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/policy"
)

// newKeyFlag returns the flag of the policy key called name.
func newKeyFlag(name string) cli.Flag {
	keys := policy.ListKeys()
	key := keys[slices.IndexFunc(keys, func(key policy.Key) bool { return key.Name == name })]
	if key.IsList {
		return newStringSliceFlag(name, key.Usage)
	}
	return newStringFlag(name, key.Usage)
}

func newExcludeFlag() cli.Flag { return newKeyFlag("exclude") }

func newAllowTargetFlag() cli.Flag { return newKeyFlag("allow-target") }

// appendPolicyFlags appends the flags that set the policy to a command's own flags.
func appendPolicyFlags(flags ...cli.Flag) []cli.Flag {
	flags = append(flags, newStringFlag("policy", "read the policy from the TOML `FILE`; flags override it"))
	for _, key := range policy.ListKeys() {
		if key.Usage != "" {
			flags = append(flags, newKeyFlag(key.Name))
		}
	}
	return append(flags, newStringSliceFlag("rule", "set a rule's level: `ID=LEVEL`, with error, warn or off"),
		newStringSliceFlag("allow", "accept a known finding: `RULE:GLOB`"))
}

// loadPolicy returns the policy file, if there is one, overridden by the flags.
func (c *invocation) loadPolicy() (policy.Policy, error) {
	overrides, err := c.parsePolicyFlags()
	if err != nil || !c.flags.IsSet("policy") {
		return overrides, err
	}
	base, err := audit.LoadPolicy(c.ctx, c.flags.String("policy"))
	return base.With(overrides), err
}

func (c *invocation) parsePolicyFlags() (parsed policy.Policy, err error) {
	for _, key := range policy.ListKeys() {
		if !c.flags.IsSet(key.Name) {
			continue
		}
		values := []string{c.flags.String(key.Name)}
		if key.IsList {
			values = c.flags.StringSlice(key.Name)
		}
		if err := parsed.Set(key.Name, values...); err != nil {
			return parsed, usageErrorf("--%s: %v", key.Name, err)
		}
	}
	for _, value := range c.flags.StringSlice("rule") {
		id, level, found := strings.Cut(value, "=")
		if !found {
			return parsed, usageErrorf("--rule takes ID=LEVEL, as in --rule symlink-dangling=off, got %q", value)
		}
		if err := parsed.SetRule(id, level); err != nil {
			return parsed, usageErrorf("--rule: %v", err)
		}
	}
	for _, value := range c.flags.StringSlice("allow") {
		id, glob, found := strings.Cut(value, ":")
		if !found {
			return parsed, usageErrorf("--allow takes RULE:GLOB, as in --allow file-too-large:pnpm-lock.yaml, got %q", value)
		}
		waiver := policy.Waiver{Rule: policy.Rule(strings.ToLower(id)), Path: glob, Reason: "given with --allow"}
		if err := waiver.Check(); err != nil {
			return parsed, usageErrorf("--allow: %v", err)
		}
		parsed.Allow = append(parsed.Allow, waiver)
	}
	return parsed, nil
}
