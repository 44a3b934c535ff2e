# A job's /dev/shm and System V objects are its own, are shared by its steps, and go when it ends.
# user: root
# limit: 120
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
name=rota-test-${RUN_FOLDER##*.}
touch "/dev/shm/$name.outside"
at_exit 'rm -f /dev/shm/$name.*'
objects() { ipcs -a | count_matches ' ada '; }
before=$(objects)
submit_as ada A --mem 200M -o a.out --wrap "ls /dev/shm; head -c 50M /dev/zero >/dev/shm/$name.inside; ipcmk -M 1024 -S 1 -Q >/dev/null
  srun ls /dev/shm; ./park a; ls /dev/shm"
parked a
echo "-- the machine and another job see none of it"
check "the machine's /dev/shm has only its own file"
echo /dev/shm/$name.* | sed "s/$name/NAME/"
check "System V objects of the job that the machine sees"
echo $(($(objects) - before))
check "files and System V objects that another job sees"
quietly as ada rota run -- sh -c 'ls /dev/shm; ipcs -a | grep ada | wc -l'
echo "-- a shell in the job does"
check "the shell sees the file, three objects, and a size of 200M"
as ada rota shell "$A" -- sh -c 'ls /dev/shm; ipcs -a | grep -c ada; df -m --output=size /dev/shm | tail -n 1 | xargs' | sed "s/$name/NAME/"
unpark a
check "the job completes"
ended "$A"
check "its step and its script saw the file"
sed "s/$name/NAME/" a.out

echo "-- a job that follows at once finds none of it"
submit_as ada B -c 8 -o /dev/null --wrap "touch /dev/shm/$name.first; ipcmk -Q; ./park b"
submit_as ada C -c 8 -o c.out --wrap 'ls /dev/shm; ipcs -a | grep -c ada; true'
unpark b
check "the next job completes"
ended "$C"
check "files and System V objects that it sees"
cat c.out

check "a job whose log is in the machine's keeps that one"
as ada sbatch --quiet --wait -o "/dev/shm/$name.log" --wrap 'echo kept'
cat "/dev/shm/$name.log"

check "a job's own /dev/shm counts as its memory"
submit_as ada D --mem 50M -o /dev/null --wrap "head -c 45M /dev/zero >/dev/shm/$name.big; perl -e '\$x = 1 x shift' 30000000"
ended "$D" | cut -d'|' -f1
