//go:build linux || darwin

package freeze_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/freeze"
)

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	tempDir, err := os.MkdirTemp("", "example")
	exitOnError(err)
	defer os.RemoveAll(tempDir)
	assets := tempDir + "/assets"
	exitOnError(os.CopyFS(assets, os.DirFS("../testdata/sample-task/data")))

	frozen, err := freeze.Freeze(ctx, assets, freeze.Options{})
	exitOnError(err)
	_, err = freeze.Verify(ctx, assets, freeze.VerifyOptions{Digest: frozen.Digest})
	fmt.Println(err)

	_, err = freeze.Thaw(ctx, assets, freeze.ThawOptions{})
	exitOnError(err)
	exitOnError(os.WriteFile(assets+"/answers.txt", nil, 0o600))
	result, err := freeze.Verify(ctx, assets, freeze.VerifyOptions{Digest: frozen.Digest, Writable: true})
	fmt.Println(errors.Is(err, digest.ErrDiffers), result.Changes)
	// Output:
	// <nil>
	// true [{added answers.txt}]
}
