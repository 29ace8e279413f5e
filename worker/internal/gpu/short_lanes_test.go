package gpu

import (
	"testing"

	"github.com/ringside/ringside/collectives"
)

func TestWhichProgramsHaveShortLanes(t *testing.T) {
	for _, c := range []struct {
		collective collectives.Collective
		algo       collectives.Algo
		ranks      int
		inPlace    bool
		want       bool
	}{
		{collectives.AllReduce, collectives.OneShot, 8, true, true},
		{collectives.AllReduce, collectives.OneShot, 9, false, false}, // eight queues
		{collectives.AllReduce, collectives.TwoShot, 8, false, true},
		{collectives.AllReduce, collectives.Ring, 16, false, true},
		{collectives.AllReduce, collectives.Tree, 16, false, true},
		{collectives.AllGather, collectives.Direct, 9, false, false}, // eight targets
		{collectives.Broadcast, collectives.Ring, 4, false, true},
		{collectives.AllToAll, collectives.Direct, 4, true, true},
		{collectives.SendRecv, collectives.Direct, 4, true, false}, // two steps, and a credit
	} {
		p, err := collectives.Build(collectives.Spec{Collective: c.collective, Algo: c.algo, Ranks: c.ranks, InPlace: c.inPlace, Protocol: collectives.Packet})
		if err != nil {
			t.Fatal(err)
		}
		if got := hasShortLanes(p); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
