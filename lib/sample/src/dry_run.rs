//! What the kernel would be asked for, without asking.

use perf_event_open::config::SampleOn;
use perfpipe_counters::Group;
use serde::Serialize;

use crate::config::Config;
use crate::plan::Plan;

/// One event on one type of core. Fields have their names in `perf_event_attr`.
#[derive(Debug, Serialize)]
pub struct Attributes {
    event: String,
    #[serde(rename = "type")]
    kind: u32,
    config: u64,
    config1: u64,
    config2: u64,
    bp_type: u32,
    precise_ip: u8,
    exclude_user: bool,
    exclude_kernel: bool,
    exclude_hv: bool,
    exclude_idle: bool,
    exclude_host: bool,
    exclude_guest: bool,
    pinned: bool,
    exclusive: bool,
    inherit: bool,
    sample_period: Option<u64>,
    sample_freq: Option<u64>,
    sample_type: u64,
    branch_sample_type: u64,
    sample_stack_user: u32,
    /// The first event of its group, if it has one.
    leader: Option<String>,
    /// The core type on a hybrid CPU.
    pmu: Option<String>,
    /// Each `PATH:FILE_OFFSET` of a uprobe.
    probes: Vec<String>,
}

impl Attributes {
    /// Those of each event of the plan.
    pub fn of(plan: &Plan, config: &Config) -> Vec<Self> {
        let options = config.counter_options();
        let describe = |group: &Group, member: usize| {
            let (event, opts) = (&group.members[member], options.of(group, member));
            let (attr, [config, config1, config2]) =
                (options.attr(group, member), event.code.config);
            let probes = event.uprobe.iter().flat_map(|probe| {
                probe.offsets.iter().map(|offset| format!("{}:{offset:#x}", probe.path.display()))
            });
            Self {
                event: event.name(),
                kind: event.code.kind,
                config,
                config1,
                config2,
                bp_type: event.code.bp_type,
                precise_ip: attr.precise_ip,
                exclude_user: opts.exclude.user,
                exclude_kernel: opts.exclude.kernel,
                exclude_hv: opts.exclude.hv,
                exclude_idle: opts.exclude.idle,
                exclude_host: opts.exclude.host,
                exclude_guest: opts.exclude.guest,
                pinned: opts.pin_on_pmu,
                exclusive: opts.only_group,
                inherit: attr.inherit,
                sample_period: attr.period,
                sample_freq: if let SampleOn::Freq(hertz) = opts.sample_on {
                    Some(hertz)
                } else {
                    None
                },
                sample_type: attr.sample_type,
                branch_sample_type: attr.branch_sample_type,
                sample_stack_user: opts.sample_format.user_stack.map_or(0, |size| size.0),
                leader: group.leader_name(options.data),
                pmu: event.core.as_ref().map(|core| core.pmu.clone()),
                probes: probes.collect(),
            }
        };
        let members = plan.groups.iter().flat_map(|it| (0..it.members.len()).map(move |m| (it, m)));
        members.map(|(group, member)| describe(group, member)).collect()
    }
}
