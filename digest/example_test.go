//go:build linux || darwin

package digest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/snapfreeze/snapfreeze/digest"
)

func ExampleDir() {
	result, err := digest.Dir(context.Background(), "../testdata/sample-task", digest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Digest)
	// Output: blake3:16d71d2fbfdcac7c8d944fd79805e952023881110c4bba7b509bd8506afe2b7a
}
