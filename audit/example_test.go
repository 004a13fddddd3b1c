//go:build linux || darwin

package audit_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/snapfreeze/snapfreeze/audit"
)

func ExampleDir() {
	policy := audit.Policy{MaxFileSize: new(audit.Limit(100))}
	report, err := audit.Dir(context.Background(), "../testdata/sample-task", audit.Options{Policy: policy})
	for _, finding := range report.Findings {
		fmt.Println(finding.Rule, finding.Path)
	}
	fmt.Println(errors.Is(err, audit.ErrViolation))
	// Output:
	// file-too-large dependencies/tools/total.sh
	// true
}
