package report

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/tree"
)

const (
	progressDelay    = time.Second
	progressInterval = 100 * time.Millisecond
	barWidth         = 15
	eraseLine        = "\r\x1b[K"
)

// ShowProgress draws a bar on the terminal w once the operation that uses the returned context has run for one second.
// stop clears the bar.
func ShowProgress(ctx context.Context, w io.Writer) (_ context.Context, stop func()) {
	progress, finished, cleared := new(tree.Progress), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(cleared)
		meter := progressBar{w: w, progress: progress, began: time.Now()}
		defer meter.clear()
		for wait := progressDelay; ; wait = progressInterval {
			select {
			case <-finished:
				return
			case <-time.After(wait):
				meter.draw()
			}
		}
	}()
	return tree.WithProgress(ctx, progress), func() {
		close(finished)
		<-cleared
	}
}

// progressBar draws progress on a terminal. It uses no library, since a library would add 20% to every command's start-up time.
type progressBar struct {
	w        io.Writer
	progress *tree.Progress
	began    time.Time
	drawn    bool
}

func (m *progressBar) draw() {
	done, total, elapsed := m.progress.Bytes.Load(), m.progress.Total.Load(), time.Since(m.began)
	rate := display.FormatSize(int64(float64(done) / elapsed.Seconds()))
	entries := display.FormatCount(m.progress.Entries.Load(), "entry", "entries")
	line := fmt.Sprintf("%s (%s, %s/s) [%v]", entries, display.FormatSize(done), rate, elapsed.Round(time.Second))
	if 0 < done && done < total {
		fraction := float64(done) / float64(total)
		remaining := time.Duration(float64(elapsed) * (1 - fraction) / fraction)
		line = fmt.Sprintf("%s (%s/%s, %s/s) [%v:%v]", formatBar(fraction),
			display.FormatSize(done), display.FormatSize(total), rate, elapsed.Round(time.Second), remaining.Round(time.Second))
	}
	if tasks := m.progress.TotalTasks.Load(); tasks > 0 {
		finished := m.progress.Tasks.Load()
		line = fmt.Sprintf("%s (%d/%d tasks, %s/s) [%v]", formatBar(float64(finished)/float64(tasks)), finished, tasks, rate,
			elapsed.Round(time.Second))
	}
	_, _ = io.WriteString(m.w, eraseLine+line)
	m.drawn = true
}

func formatBar(fraction float64) string {
	return fmt.Sprintf("%3d%% |%-*s|", int(100*fraction), barWidth, strings.Repeat("█", int(barWidth*fraction)))
}

func (m *progressBar) clear() {
	if m.drawn {
		_, _ = io.WriteString(m.w, eraseLine)
	}
}
