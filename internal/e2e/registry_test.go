//go:build linux

package e2e

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// startRegistry serves a new, empty image registry on 127.0.0.1 until the test ends, and returns its address.
func (p fixture) startRegistry() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(p, err)
	address := listener.Addr().String()
	require.NoError(p, listener.Close())
	p.createTree("", "registry.yml={version: 0.1, storage: {filesystem: {rootdirectory: "+p.getPath("blobs")+"}}, http: {addr: '"+address+"'}}")
	server := p.startProcess("docker-registry", "serve", "registry.yml")
	p.Cleanup(func() { server.wait() })
	require.Eventually(p, func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	}, commandTimeout, 10*time.Millisecond)
	return address
}

func TestTaskAsImageLayer(t *testing.T) {
	requirePrograms(t, "crane", "docker-registry", "tar")
	p := newFixture(t)
	registry := p.startRegistry()
	image := registry + "/task:1"
	testkit.CreateRandomTree(t, testkit.NewRandom(0), p.getPath("src"), 100)
	p.createTree("tests", "tests/hidden=1")
	task := p.run(0, "capture", "src", "--dependency", "dependencies", "--store", "store")
	hidden := p.run(0, "capture", "tests", "--on", task, "--store", "store")
	p.run(0, "stage", hidden, "ws")
	digest := p.run(0, "digest", "ws")

	p.run(0, "pack", hidden, "--workspace", "--prefix", "work", "--owner", "1000:1000", "-o", "layer.tar")
	p.runShell("mkdir -p base/etc; tar -cf base.tar -C base etc")
	p.expectExit(0, "crane", "append", "--insecure", "--oci-empty-base", "--new_layer", "base.tar", "--new_tag", registry+"/base:1")
	p.expectExit(0, "crane", "append", "--insecure", "--base", registry+"/base:1", "--new_layer", "layer.tar", "--new_tag", image)
	p.expectExit(0, "crane", "export", "--insecure", image, "exported.tar")
	p.runShell("tar -tf exported.tar etc")
	p.run(0, "capture", "--archive", "exported.tar", "--strip-components", "1", "--expect", digest, "--store", "remote")
	require.Equal(t, p.runShell("tar --numeric-owner --full-time -tvf layer.tar | sed 's|/$||'"),
		p.runShell("tar --numeric-owner --full-time -tvf exported.tar work | sed 's|/$||'"))
}

func TestExportAsRegistryArtifact(t *testing.T) {
	requirePrograms(t, "oras", "docker-registry")
	p := newFixture(t)
	artifact := p.startRegistry() + "/suite:v1"
	testkit.CreateRandomTree(t, testkit.NewRandom(0), p.getPath("src"), 30)
	task := p.run(0, "capture", "src", "--store", "store", "--lock", "suite.lock", "--name", "task")
	p.run(0, "store", "export", "store", "--lock", "suite.lock", "-o", "suite.tar.zst")

	p.runShell(`export DOCKER_CONFIG="$PWD/config"
		oras push --plain-http "$1" suite.tar.zst; rm suite.tar.zst; oras pull --plain-http "$1"`, artifact)
	imported := p.run(0, "store", "import", "remote", "--lock", "suite.lock", "--from", "suite.tar.zst")
	require.Equal(t, testkit.DescribeTree(t, task), testkit.DescribeTree(t, imported))
}
