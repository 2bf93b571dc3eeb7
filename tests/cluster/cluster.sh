# `./dev cluster`, and the MPI part of `./dev test`. `dev` sources this file, and defines what it calls.

hadoop_home=$tools/hadoop
isolated=$root/tests/cluster/isolated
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
mpirun="$isolated mpirun.openmpi --allow-run-as-root --mca pml ob1 --mca btl self,vader"

test_tour_on_mpi() {
    local ranks program launcher
    for ranks in 1 2 3; do
        launcher="$mpirun -n $ranks --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --timeout 900"
        for program in "${tour[@]}"; do
            say "$program on $ranks ranks, with every array split"
            ARRAZE_DEVICE=mpi ARRAZE_SPLIT_BYTES=0 \
                run_tests "$program" --config "target.'cfg(all())'.runner='$launcher'" >/dev/null
        done
    done
}

# One core a rank.
bench_mpi() {
    local ranks
    cargo build --locked --release --example scaling
    for ranks in 1 2; do
        ARRAZE_DEVICE=mpi:cpu POCL_MAX_PTHREAD_COUNT=1 POCL_CPU_MAX_CU_COUNT=1 \
            $mpirun -n "$ranks" --bind-to core "$tools/../release/examples/scaling" "$@"
    done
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

test_hadoop() {
    local program
    [[ $* == "" || $* == --quick ]] || die "cluster test takes only --quick"
    need_driver cpu
    # With a test among the targets, it is built from the same dependencies as they are.
    cargo build --quiet --workspace --all-features --locked --bin arraze-worker --test first_program
    for program in "${tour[@]}"; do expect_jobs 0 "$program"; done
    ARRAZE_SPLIT_BYTES=0 expect_jobs 3 first_program
    step run_tests api -- --ignored cluster::hadoop
    [[ $* == --quick ]] && return
    trap stop_yarn EXIT
    stop_yarn
    start_yarn
    step run_tests api -- --ignored --test-threads 1 cluster::yarn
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
        test) need_rust; need_hadoop; test_hadoop "${@:2}" ;;
        bench) need_rust; need_driver cpu; need_isolation; need_mpi; bench_mpi "${@:2}" ;;
        *) usage >&2; exit 2 ;;
    esac
}
