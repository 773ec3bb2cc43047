//! What a large catalog, and long service, do to a call.

use crate::calls::{self, percentiles, timed};
use crate::support::*;
use crate::workloads::{SKILLS, publish_many};

/// Skills that share one component, each granted to as many users of its own.
async fn granted(skills: usize, users: usize) -> World {
    let (world, component) = (
        World::new().await,
        std::fs::read(built("skill-examples/text-stats").join("skill.wasm")).unwrap(),
    );
    let skill = Skill::probe().file("skill.wasm", component).needs(&["kv"]);
    for n in 0..skills {
        world.publish(&skill.clone().id(&format!("acme/s{n}"))).await;
    }
    let rows = format!("WITH RECURSIVE counting (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counting WHERE n + 1 < {})
        INSERT INTO grants (skill, scope, permission, in_groups, granted_by, granted_at, expires_at) SELECT 'acme/s' || (n % {skills}), 'user:u' || n, 'kv', 0, 'admin:root', 0, NULL FROM counting", skills * users);
    world.sql(&rows).await;
    world
}

pub async fn grants() {
    let (small, large) = (granted(10, 1).await, granted(10_000, 100).await);
    let mut times = [(); 4].map(|()| Vec::new());
    for round in 0..20 {
        let sides: [(&World, usize, Made<usize>); 4] = [
            (&small, 10, &|n| n % 10),
            (&large, 10_000, &|n| n % 10 * 99_991),
            (&large, 10_000, &|n| n * 2 % 10_000 + 500_000),
            (&large, 10_000, &|n| (round * 5000 + n) * 7 + 1),
        ];
        for ((world, skills, user), times) in sides.into_iter().zip(&mut times) {
            for user in (0..5000).map(user) {
                let call = Call::new(
                    parse(&format!("acme/s{}", user % skills)),
                    calls::input(),
                    Caller::user(format!("u{user}")),
                );
                times.push(timed(&world.host, call).await);
            }
            world.operator.runs(&Default::default()).await.unwrap();
        }
    }
    let medians = times.map(|times| percentiles(times)[0]);
    println!("\n{:<56}{:>10}", "A small call", "p50 µs");
    let names = [
        "10 skills and 10 grants",
        "10,000 and 1,000,000; 10 callers of 10 skills",
        "the same; 5,000 callers of 5,000 skills",
        "the same; each caller's first call",
    ];
    for (name, median) in names.iter().zip(medians) {
        println!("{name:<56}{median:>10.1}{:>8.2}×", median / medians[0]);
    }
}

pub async fn memory() {
    let world = World::with("compiler.cache_mb = 64", |builder| builder).await;
    publish_many(&world).await;
    let files = files_under(&world.home().join("cache"));
    let code: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
    print!(
        "\nResident MB after each round of calls to {} MB of code, under a budget of 64 MB:",
        code >> 20
    );
    for _ in 0..3 {
        for n in 0..SKILLS {
            let call = Call::new(parse(&format!("acme/w{n}")), calls::input(), ann());
            world.host.call(call.tool("count")).await.unwrap();
        }
        print!(" {:.0}", resident_mb(std::process::id()));
    }
    println!();
    world.host.clone().close().await.unwrap();
    drop(world);

    let ((world, _), mut calls) = (calls::world().await, 0);
    print!("Resident MB after each million calls:");
    for million in 1..=10 {
        while calls < million * 1_000_000 {
            calls += calls::flat_out(&world, 2).await.0;
        }
        print!(" {:.0}", resident_mb(std::process::id()));
    }
    println!();
}
