# `./dev cluster`, and the MPI part of `./dev test`. `dev` sources this file, and defines what it calls.

hadoop_home=$tools/hadoop
isolated=$root/tests/cluster/isolated
scaling=$(dirname "$tools")/release/examples/scaling
tour=(first_program gradients combinators)

# run_tests NAME ARGUMENT...: as `./dev test` builds them, so that nothing is built again.
run_tests() {
    cargo test --quiet --workspace --all-features --locked --test "$@"
}

can_isolate() {
    [[ $(uname) == Linux ]] && { has ip || [[ -x /usr/sbin/ip ]] || install "the ip command" iproute2; } && "$isolated" true
}

need_isolation() {
    can_isolate || die "a test cluster needs Linux, and leave to make user namespaces"
}

# ---- MPI ----

# Debian's own names, since both packages offer `mpirun`.
need_mpi() {
    has mpirun.openmpi || install "Open MPI" openmpi-bin
    has mpirun.mpich || install MPICH mpich
}

# In a user namespace everyone is root.
mpirun="$isolated mpirun.openmpi --allow-run-as-root --mca pml ob1"

# test_tour_on_mpi RANKS...
test_tour_on_mpi() {
    local ranks program launcher
    for ranks; do
        launcher="$mpirun -n $ranks --oversubscribe --bind-to none --timeout 900"
        launcher+=" --mca btl self,vader --mca mpi_yield_when_idle 1"
        for program in "${tour[@]}"; do
            say "$program on $ranks ranks, with every array split"
            ARRAZE_DEVICE=mpi ARRAZE_SPLIT_BYTES=0 \
                run_tests "$program" --config "target.'cfg(all())'.runner='$launcher'" >/dev/null
        done
    done
}

# on_ranks COUNT TRANSPORT: the example `scaling`, with one core for each rank.
on_ranks() {
    ARRAZE_DEVICE=mpi:cpu POCL_MAX_PTHREAD_COUNT=1 POCL_CPU_MAX_CU_COUNT=1 \
        $mpirun --mca btl "self,$2" --mca btl_tcp_if_include lo -n "$1" --bind-to core "$scaling" | tail -n +3
}

bench_mpi() {
    local one two tcp
    one=$(on_ranks 1 vader)
    two=$(on_ranks 2 vader)
    tcp=$(on_ranks 2 tcp)
    printf '%-16s%10s%10s%10s%13s%12s\n' "best ms" "1 rank" "2 ranks" speed-up "2, over TCP" "bytes sent"
    paste <(echo "$one") <(echo "$two") <(echo "$tcp") |
        awk '{ printf "%-16s%10.3f%10.3f%10.2f%13.3f%12d\n", $1, $2, $5, $2 / $5, $8, $6 }'
}

# ---- Hadoop ----

need_hadoop() {
    local sources=$root/tests/cluster jars=$hadoop_home/share/hadoop/tools/lib
    has javac || install "a Java development kit" default-jdk-headless
    if ! cmp -s "$sources/pom.xml" "$hadoop_home/pom.xml"; then
        has mvn || install Maven maven
        say "fetching Hadoop with Maven, into $hadoop_home"
        rm -rf "$jars"
        MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS-}" mvn --quiet --batch-mode --file "$sources/pom.xml" \
            dependency:copy-dependencies "-DoutputDirectory=$jars" >&2 || die "Maven could not fetch Hadoop"
        # Most of a short job is the start of its JVMs, which an archive of their classes halves.
        java "-XX:ArchiveClassesAtExit=$hadoop_home/classes.jsa" -cp "$jars/*" \
            org.apache.hadoop.fs.FsShell -df / &>/dev/null || true
        cp "$sources/pom.xml" "$hadoop_home"
    fi
    printf '%s\n' -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC --add-opens=java.base/java.lang=ALL-UNNAMED \
        -Xlog:disable "\"-XX:SharedArchiveFile=$hadoop_home/classes.jsa\"" >"$hadoop_home/java-options"
    mkdir -p "$hadoop_home"/{bin,etc}
    cp "$sources/hadoop" "$hadoop_home/bin"
    cp -R "$sources"/{local,yarn,log4j.properties} "$hadoop_home/etc"
    # Whatever cluster the caller has, the tests do not go to it.
    unset ARRAZE_HADOOP_DIR ARRAZE_HADOOP_STREAMING ARRAZE_WORKER
    export HADOOP_HOME=$hadoop_home HADOOP_CONF_DIR=$hadoop_home/etc/local PATH=$hadoop_home/bin:$PATH
}

yarn_is_running() {
    grep -qs MiniCluster.java "/proc/$(cat "$hadoop_home/run/pid" 2>/dev/null)/cmdline"
}

start_yarn() {
    export HADOOP_CONF_DIR=$hadoop_home/etc/yarn
    yarn_is_running && return
    need_isolation
    say "starting HDFS and YARN"
    rm -rf "$hadoop_home/run"
    mkdir "$hadoop_home/run"
    (
        cd "$hadoop_home/run"
        JAVA_HOME=$(dirname "$(dirname "$(realpath "$(command -v java)")")") INSIDE_TEST_CLUSTER=1 \
            setsid "$isolated" java @../java-options -cp "$hadoop_home/share/hadoop/tools/lib/*:$HADOOP_CONF_DIR" \
            "$root/tests/cluster/MiniCluster.java" </dev/null &>log &
        echo $! >pid
    )
    until sleep 1 && [[ -e $hadoop_home/run/ready ]]; do
        yarn_is_running || die "the cluster did not start: see $hadoop_home/run/log"
    done
}

stop_yarn() {
    yarn_is_running || return 0
    say "stopping HDFS and YARN"
    kill "$(<"$hadoop_home/run/pid")"
    while yarn_is_running; do sleep 0.2; done
    rm -rf "$hadoop_home"/run/{hdfs,target,pid,ready}
}

# expect_jobs COUNT PROGRAM: runs a program of the tour on Hadoop, and counts the jobs that it reports.
expect_jobs() {
    local log found
    say "$2 on Hadoop, in $1 jobs"
    log=$(ARRAZE_DEVICE=hadoop run_tests "$2" 2>&1 >/dev/null) || die "$log"
    found=$(grep -c ': submitting ' <<<"$log" || true)
    ((found == $1)) || die "it took $found jobs: $log"
}

test_cluster() {
    local program
    [[ $* == "" || $* == --quick ]] || die "cluster test takes only --quick"
    need_driver cpu
    # With a test among the targets, it is built from the same dependencies as they are.
    cargo build --quiet --workspace --all-features --locked --bin arraze-worker --test first_program
    for program in "${tour[@]}"; do expect_jobs 0 "$program"; done
    ARRAZE_SPLIT_BYTES=0 expect_jobs 3 first_program
    step run_tests api -- --ignored cluster::hadoop
    [[ $* == --quick ]] && return
    need_isolation
    need_mpi
    trap stop_yarn EXIT
    stop_yarn
    start_yarn
    step run_tests api -- --ignored --test-threads 1 cluster::yarn
}

# YARN has room for two tasks at a time, so these jobs take one wave of them and two.
bench_yarn() {
    need_hadoop
    trap stop_yarn EXIT
    start_yarn
    ARRAZE_DEVICE=hadoop "$scaling" --shards 2,4 --runs 1
}

bench_cluster() {
    [[ $* == mpi || $* == yarn ]] || die "cluster bench takes mpi or yarn"
    need_driver cpu
    need_isolation
    cargo build --locked --release --bin arraze-worker --example scaling
    if [[ $1 == mpi ]]; then need_mpi; bench_mpi; else bench_yarn; fi
}

cluster() {
    cd "$root"
    case ${1-} in
        start)
            need_mpi
            need_hadoop
            start_yarn
            printf 'export HADOOP_CONF_DIR=%q PATH=%q:$PATH\n' "$HADOOP_CONF_DIR" "$hadoop_home/bin"
            ;;
        stop) stop_yarn ;;
        test) need_rust; need_hadoop; test_cluster "${@:2}" ;;
        bench) need_rust; bench_cluster "${@:2}" ;;
        *) usage >&2; exit 2 ;;
    esac
}
