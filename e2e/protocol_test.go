package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/internal/testenv/clitest"
	"github.com/ringside/ringside/internal/testenv/fakedriver"
	"github.com/ringside/ringside/internal/testenv/fakenvml"
	"github.com/ringside/ringside/results"
)

// onProtocol makes all of ringside's algorithms use one protocol, at every size.
func onProtocol(p collectives.Protocol) string {
	return `RINGSIDE_TEST_CHOICES=[{"protocol":"` + string(p) + `"}]`
}

func protocolOf(m results.Measurement) any { return m.Choice.Protocol }

// The other tests of the strict driver use small sizes, and so packets.
func TestEveryCollectiveOnTheFencedProtocol(t *testing.T) {
	_, record := gpuRun{
		machine: fakenvml.NVSwitch(3), env: []string{onProtocol(collectives.Fenced)},
		flags:    "--collective all --algo ring,tree,direct --engine kernel --path p2p,staged --placement out,in -r 1 -n 2 --samples 1" + oddSize,
		measured: []string{"ring kernel p2p", "tree kernel p2p", "direct kernel p2p", "ring kernel staged", "tree kernel staged", "direct kernel staged"},
		skips:    []string{"has no", "only for"},
	}.check(t)
	for _, m := range record.Measurements {
		if m.Skipped == "" && m.Choice.Protocol != string(collectives.Fenced) {
			t.Errorf("%+v ran as %+v", m.Case(), m.Choice)
		}
	}
}

// A collective that only moves data sends random bits. With this many elements they
// include both zeros, infinities and NaNs of the 8-bit and 16-bit floating types.
func TestPacketsCarryEveryBitPattern(t *testing.T) {
	_, record := gpuRun{
		machine: fakenvml.NVSwitch(2), env: []string{onProtocol(collectives.Packet)},
		flags:    "--collective broadcast --algo ring --engine kernel --path p2p,staged -d f8e5m2,half,float,int64 -b 1000008 -e 1000008 -n 2 --samples 1",
		measured: []string{"ring kernel p2p", "ring kernel staged"},
	}.check(t)
	wantColumn(t, record, "packet", protocolOf)
}

// A sender that needs no answer could overwrite a slot before a delayed rank has read it.
func TestOneWayPacketsSurviveRandomDelays(t *testing.T) {
	gpuRun{
		machine: fakenvml.NVSwitch(3), flags: "--collective broadcast,reduce,gather,scatter,sendrecv --algo direct --engine kernel --soak 30 -b 1000 -e 1000",
		measured: []string{"direct kernel p2p"},
	}.check(t)
}

// Five ranks use four of the seven queues that a short lane can have, and nine need more.
func TestPacketsFromManyPeers(t *testing.T) {
	gpuRun{
		machine: fakenvml.NVSwitch(9), flags: "--np 5,9 --algo oneshot,twoshot --engine kernel --placement out,in -o avg -b 1004 -e 1004 -n 3 --samples 1",
		measured: []string{"oneshot kernel p2p", "twoshot kernel p2p"},
	}.check(t)
}

func timedH100s(t *testing.T) *fakedriver.Machine {
	return fakedriver.Install(t, fakenvml.NVSwitch(3), fakedriver.Options{TimingOnly: true})
}

func TestTheProtocolFollowsTheSizeAndLargeSizesGetATrial(t *testing.T) {
	t.Parallel()
	r := complete(t, timedH100s(t).Env, "--algo ring,tree,direct --engine kernel -b 1K -e 64M -f 65536"+briefly)
	for _, m := range r.Measurements {
		small := m.Bytes == 1024
		if packets := m.Choice.Protocol == string(collectives.Packet); packets != small || (m.Search.Tried == 0) != small || m.Choice.Blocks == 0 {
			t.Errorf("%s at %d bytes ran as %+v after %+v", m.Algo, m.Bytes, m.Choice, m.Search)
		}
		if len(m.SamplesUS) != 2 {
			t.Errorf("%s has %d samples, want the 2 that were asked for and none of the trial's", m.Algo, len(m.SamplesUS))
		}
	}
}

func TestBlocksFixesTheGridAndRerunReplaysIt(t *testing.T) {
	t.Parallel()
	env := timedH100s(t).Env
	const flags = "--algo ring,direct --engine kernel -b 64M -e 64M" + briefly
	fixed := complete(t, env, flags+" --blocks 6")
	for _, m := range fixed.Measurements {
		if m.Choice.Blocks != 6 || m.Search.Tried != 0 {
			t.Errorf("with --blocks 6, %s ran as %+v after %+v", m.Algo, m.Choice, m.Search)
		}
	}

	// No trial would come to this grid, so a rerun that has it took it from the record.
	odd := `RINGSIDE_TEST_CHOICES=[{"protocol":"fenced","blocks":7,"tile_bytes":8192}]`
	path := filepath.Join(t.TempDir(), "first.json")
	first := start(t, append(slices.Clone(env), odd), flags).wait().Want(t, 0)
	if err := os.WriteFile(path, []byte(first.Stdout), 0o600); err != nil {
		t.Fatal(err)
	}
	rerun := clitest.Command(t, "rerun", path, "--format", "json")
	rerun.Env = append(rerun.Env, env...)
	again := clitest.Finish(t, rerun).Want(t, 0).Record(t)
	for i, m := range first.Record(t).Measurements {
		if got := again.Measurements[i]; m.Choice.Blocks != 7 || got.Choice != m.Choice || got.Search.Tried != 0 {
			t.Errorf("%s ran as %+v, and again as %+v after %+v", m.Algo, m.Choice, got.Choice, got.Search)
		}
	}
}

// A full grid has flags for every peer and block. There is room for the candidates of one
// case here, but not for those of both.
func TestATrialGivesItsMemoryBack(t *testing.T) {
	t.Parallel()
	const candidates = 100
	var choices []string
	for i := range candidates {
		choices = append(choices, fmt.Sprintf(`{"protocol":"fenced","tile_bytes":%d}`, 128*(i+1)))
	}
	env := append(fakedriver.Install(t, fakenvml.NVSwitch(4), fakedriver.Options{TimingOnly: true}).Env, "RINGSIDE_TEST_CHOICES=["+strings.Join(choices, ",")+"]")
	r := complete(t, env, "--collective reduce --algo direct --engine kernel --path auto,p2p -b 64M -e 64M"+briefly)
	for _, m := range r.Measurements {
		if m.Search.Tried < candidates*3/4 {
			t.Errorf("%+v tried %d choices (skipped: %q)", m.Case(), m.Search.Tried, m.Skipped)
		}
	}
}
