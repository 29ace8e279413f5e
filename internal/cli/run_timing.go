package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringside/ringside/internal/run/plan"
	"github.com/ringside/ringside/internal/text"
	"github.com/ringside/ringside/results"
)

// timingFlags are the flags that say how a plan's rows are measured.
type timingFlags struct {
	set                       *pflag.FlagSet
	p                         results.Plan
	backend, duration, groups string
	checks, graph             int
}

func addTimingFlags(cmd *cobra.Command) *timingFlags {
	flags, defaults := cmd.Flags(), plan.Default()
	f := &timingFlags{set: flags}
	flags.StringVar(&f.backend, "backend", string(defaults.Backend), "`NAME` of the backend, which holds the buffers: "+text.Or(plan.Backends()))
	flags.IntVarP(&f.p.Iterations, "iters", "n", 0, "`N` operations in each sample (default: as many as take 1 ms)")
	flags.IntVarP(&f.p.Warmup, "warmup_iters", "w", defaults.Warmup, "`N` untimed operations before each case")
	flags.IntVar(&f.p.Samples, "samples", 0, "`N` samples of each case (default: 6 to 9, by a time budget)")
	flags.IntVarP(&f.checks, "check", "c", 1, "check the data of every sample; `N` = 0 turns that off")
	flags.IntVarP(&f.graph, "cudagraph", "G", 1, "replay each sample as a CUDA graph; with `N` = 0, launch each operation and include that cost")
	flags.IntVar(&f.p.Blocks, "blocks", 0, "run ringside's kernels with at most `N` blocks on each rank, or the fewest that the algorithm needs (default: the fastest in a short trial)")
	flags.Float64VarP(&f.p.TimeoutSeconds, "timeout", "T", defaults.TimeoutSeconds, "give up on a rank that is stuck for `SECONDS`; 0 means no limit")
	flags.Uint64Var(&f.p.Seed, "seed", defaults.Seed, "generate the input data from the seed `N`")
	flags.IntVar(&f.p.Repeats, "repeat", defaults.Repeats, "do the whole run `N` times, each with new processes")
	flags.StringVar(&f.groups, "groups", "", "run groups of ranks at the same time, each with its own figures; `SPEC` is "+plan.GroupsUsage)
	flags.StringVar(&f.duration, "duration", "", "burn in: repeat the plan for `TIME`, such as 5m or 8h, and record a timeline and events")
	flags.IntVar(&f.p.SoakOps, "soak", 0, "look for races instead of measuring speed: run each case `N` times, with ranks delayed at random")
	flags.IntVar(&f.p.ExpectGPUs, "expect-gpus", 0, "make the verdict degraded unless there are `N` GPUs")
	return f
}

// apply puts the flags in p, and checks it.
func (f *timingFlags) apply(p *results.Plan) error {
	err := cmp.Or(
		f.atLeast("iters", 1), f.atLeast("samples", 1), f.atLeast("repeat", 1), f.atLeast("soak", 1),
		f.atLeast("expect-gpus", 1), f.atLeast("blocks", 1), f.atLeast("check", 0), f.atLeast("cudagraph", 0),
	)
	if err != nil {
		return err
	}
	p.Backend = results.Backend(strings.ToLower(f.backend))
	p.Iterations, p.Warmup, p.Samples, p.SoakOps = f.p.Iterations, f.p.Warmup, f.p.Samples, f.p.SoakOps
	p.Check, p.Graphs, p.Blocks = f.checks > 0, f.graph > 0, f.p.Blocks
	p.TimeoutSeconds, p.Seed, p.Repeats, p.ExpectGPUs = f.p.TimeoutSeconds, f.p.Seed, f.p.Repeats, f.p.ExpectGPUs
	p.Groups = strings.ToLower(strings.TrimSpace(f.groups))
	if f.set.Changed("groups") && p.Groups == "" {
		return errors.New("--groups is empty; use " + plan.GroupsUsage)
	}
	if f.set.Changed("duration") {
		if p.DurationSeconds, err = parseDuration("--duration", f.duration); err != nil {
			return err
		}
	}
	if p.SoakOps > 0 && !p.Check {
		return errors.New("--soak needs the data check; leave out -c 0")
	}
	return plan.Check(*p)
}

// atLeast refuses a value below least, which a plan would read as "not given".
func (f *timingFlags) atLeast(name string, least int) error {
	if n, _ := f.set.GetInt(name); f.set.Changed(name) && n < least {
		return fmt.Errorf("--%s %d is out of range; use %d or more", name, n, least)
	}
	return nil
}
