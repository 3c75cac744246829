//! Name lookups, a few at a time. Each holds a blocking thread even after its caller has given up,
//! and other names need those threads too, so one hanging name must not take them all.

use std::{io, net::ToSocketAddrs, sync::Arc};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Semaphore;

const AT_ONCE: usize = 16;

pub struct Resolver {
    look_up: fn(&str) -> io::Result<Addrs>,
    places: Arc<Semaphore>,
}

impl Resolver {
    pub fn of_the_system() -> Resolver {
        Resolver::new(|host| Ok(Box::new((host, 0).to_socket_addrs()?)))
    }

    fn new(look_up: fn(&str) -> io::Result<Addrs>) -> Resolver {
        Resolver {
            look_up,
            places: Arc::new(Semaphore::new(AT_ONCE)),
        }
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (look_up, places) = (self.look_up, self.places.clone());
        Box::pin(async move {
            let place = places.acquire_owned().await?;
            let lookup = tokio::task::spawn_blocking(move || {
                let _place = place;
                look_up(name.as_str())
            });
            Ok(lookup.await??)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Once, time::Duration};

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn abandoned_lookups_that_hang_leave_threads_for_other_work() {
        static ANSWERED: Once = Once::new();
        let resolver = Resolver::new(|_| {
            ANSWERED.wait();
            Ok(Box::new(std::iter::empty()))
        });
        let resolve = || resolver.resolve("gateway.test".parse().unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(AT_ONCE + 1)
            .enable_time()
            .build()
            .unwrap();

        runtime.block_on(async {
            for _ in 0..4 * AT_ONCE {
                assert!(resolve().now_or_never().is_none());
            }
            let other_work = tokio::task::spawn_blocking(|| ());
            let other_work = tokio::time::timeout(Duration::from_secs(30), other_work).await;
            ANSWERED.call_once(|| ());
            assert!(other_work.is_ok());
            assert!(resolve().await.is_ok());
        });
    }
}
