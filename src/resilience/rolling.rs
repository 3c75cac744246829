use std::time::Duration;

use tokio::time::Instant;

const SLICES: usize = 50;

/// `N` counters over the recent past, in fixed memory. Counts expire a slice of the span at a time.
pub(super) struct Rolling<const N: usize> {
    origin: Instant,
    slice_nanos: u128,
    newest: u128,
    slices: Box<[[u64; N]; SLICES]>,
}

impl<const N: usize> Rolling<N> {
    pub(super) fn new(span: Duration) -> Self {
        Self {
            origin: Instant::now(),
            slice_nanos: (span.as_nanos() / SLICES as u128).max(1),
            newest: 0,
            slices: Box::new([[0; N]; SLICES]),
        }
    }

    pub(super) fn add(&mut self, counts: [u64; N]) {
        self.expire();
        let slice = &mut self.slices[position(self.newest)];
        *slice = sum(*slice, counts);
    }

    pub(super) fn totals(&mut self) -> [u64; N] {
        self.expire();
        self.slices.iter().copied().fold([0; N], sum)
    }

    fn expire(&mut self) {
        let current = self.origin.elapsed().as_nanos() / self.slice_nanos;
        for reused in (self.newest + 1..=current).take(SLICES) {
            self.slices[position(reused)] = [0; N];
        }
        self.newest = current;
    }
}

fn position(slice: u128) -> usize {
    (slice % SLICES as u128) as usize
}

pub(super) fn sum<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    std::array::from_fn(|i| a[i] + b[i])
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_count_leaves_when_its_own_span_ends() {
        let mut rolling = Rolling::new(Duration::from_secs(10));
        rolling.add([1, 0]);
        advance(Duration::from_secs(9)).await;
        rolling.add([2, 5]);
        assert_eq!(rolling.totals(), [3, 5]);

        advance(Duration::from_secs(1)).await;
        assert_eq!(rolling.totals(), [2, 5]);

        advance(Duration::from_secs(86_400)).await;
        assert_eq!(rolling.totals(), [0, 0]);
    }
}
