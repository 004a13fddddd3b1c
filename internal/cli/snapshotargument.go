package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/store"
)

// newStoreFlags returns the flags that let a SNAPSHOT argument be a name. capture declares these flags separately.
func newStoreFlags() []cli.Flag {
	return []cli.Flag{
		newStringFlag("store", "find each SNAPSHOT in the store `STORE`: by its digest, its path or, with --lock, its name"),
		newStringFlag("lock", "take the names of snapshots from the lock file `FILE`"),
	}
}

// resolveSnapshots returns the paths of SNAPSHOT arguments. Without --store they are paths already.
// An empty argument, such as the value of an unset flag, remains empty.
func (c *invocation) resolveSnapshots(arguments ...string) ([]string, error) {
	if !c.flags.IsSet("store") {
		return arguments, c.checkRequiredFlag("lock", "store")
	}
	resolver, err := store.NewResolver(c.ctx, c.flags.String("store"), c.flags.String("lock"))
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(arguments))
	for index, argument := range arguments {
		if argument == "" {
			continue
		}
		if paths[index], err = resolver.Resolve(argument); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// resolveSnapshot returns the path of one SNAPSHOT argument, as resolveSnapshots does.
func (c *invocation) resolveSnapshot(argument string) (string, error) {
	paths, err := c.resolveSnapshots(argument)
	if err != nil {
		return "", err
	}
	return paths[0], nil
}
