package suite_test

import (
	"context"
	"fmt"
	"log"

	"github.com/snapfreeze/snapfreeze/suite"
)

func ExampleLock() {
	result, err := suite.Lock(context.Background(), "suite.toml", "store", suite.LockOptions{})
	for _, finding := range result.Findings {
		fmt.Println(finding.Path, finding.Message, finding.Rule)
	}
	if err != nil {
		log.Fatal(err)
	}
	for _, snapshot := range result.Snapshots {
		fmt.Println(snapshot.Name, snapshot.Path) // Pass Path to workspace.Stage.
	}
}
