"""Harmless commands for real bash. They run among the fixture files of `test_shell_against_bash.py`."""

REDIRECTS = r"""
echo hi > new.txt
echo hi>new.txt
echo hi >> a.txt
echo hi >| a.txt
echo hi &> new.txt
echo hi &>> new.txt
echo hi >& new.txt
ls nothing 2> err.log
ls > out.log 2>&1
ls 2>&1 > out.log
ls 1>out.log 2>err.log 3>three.log
> new.txt
: > a.txt
&> new.txt echo hi
>new.txt echo hi
echo > new.txt more words
X=1 > new.txt
export X=1 > new.txt
exec 3> new.txt
exec {fd}> new.txt
rm a.txt 0>new.txt
echo 2 > 3
echo hi > "with space.txt"
echo hi > with\ space.txt
echo hi > 'it'\''s'
echo hi > "a"'b'c
echo hi > '$HOME'
echo hi > "\$x \"y\" \z"
echo hi > '*'
echo hi > '~'
echo hi > a~
echo hi > $'plain'
echo hi > a#b
echo hi > 文件.txt
echo hi > ./src/../src//new.py
echo hi > @ROOT@/src/new.py
sort < a.txt > sorted.txt
echo "$HOME $(echo x)" > new.txt
[ a > b ]
{ echo a; echo b; } > new.txt
(echo a) 2> new.txt
for i in 1 2; do echo $i; done > new.txt
if true; then echo; fi >> new.txt
[[ -f a.txt ]] > new.txt
x=$(echo hi > new.txt)
echo "${x:-$(touch new.txt)}"
cat <(echo hi | tee new.txt)
"""

NOT_WRITES = r"""
echo hi > /dev/null
ls 2>/dev/null >/dev/stderr
echo hi 2>&1
echo hi >&2
echo hi >&-
echo "a > b"
echo 'rm a.txt; touch c'
echo a \> b
echo rm a.txt
echo hi # > new.txt
[[ a > b ]]
[[ a =~ ^(a|b)$ && b > a ]]
(( 2 > 1 ))
echo $((2 > 1)) $((1 << 2)) $(( (3 > 2) >> 1 ))
echo ${x:->y}
awk '$1 > 3' a.txt
grep -n '>' a.txt
cat < a.txt
cat <<< "x > y"
sed s/old/new/ a.txt
sed -n -e p a.txt
perl -pe s/old/new/ a.txt
perl -i -e 1 a.txt
sort a.txt
echo hi | tee
echo hi | tee /dev/stderr
command -v rm touch
rm --help a.txt
mkdir -p one/two
f() { rm a.txt; }
function f { rm a.txt; } > new.txt
rm() { :; }; rm a.txt
list=(rm a.txt)
for word in rm a.txt; do :; done
case rm in rm|touch) ;; esac
exit; touch new.txt
touch new.txt; fi
touch new.txt; if true; then then :; fi
touch new.txt; echo "open
touch new.txt &&
"""

PROGRAMS = r"""
echo hi | tee new.txt
echo hi | tee -a a.txt new.txt > /dev/null
tee new.txt <<< hi other.txt
sed -i s/old/new/ a.txt
sed -i 's/old/new/' a.txt b.txt
sed -i.bak s/old/new/ a.txt
sed --in-place=.orig -e s/a/b/ -e s/c/d/ a.txt
sed -Ei 's/(old)/\1er/' src/x.py
sed -ie s/old/new/ a.txt
sed s/old/new/ -i a.txt
sed -i "s/old/$HOSTTYPE/" a.txt
sed -i --expression s/old/new/ a.txt
perl -pi -e 's/old/new/' a.txt b.txt
perl -0777 -i.bak -pe 's/old/new/' a.txt
cp a.txt new.txt
cp -f a.txt b.txt
cp a.txt src/
cp a.txt b.txt src
cp src/x.py .
cp -t docs a.txt src/x.py
cp --target-directory=docs a.txt
mkdir out && cp a.txt out
x=a.txt; cp "$x" new.txt
mv a.txt new.txt
mv a.txt b.txt docs/
mv -T a.txt b.txt
rm a.txt
rm -rf a.txt src/x.py
rm -- -dash
rm "with space.txt" -v
rm $FLAGS a.txt
unlink a.txt
touch new.txt a.txt
touch -r a.txt new.txt
touch -d '2020-01-01' new.txt
touch -t 202001010000 new.txt
touch == a=b 12
touch \ lead
truncate -s 0 a.txt
truncate --size=1 a.txt b.txt
shred -n 1 -u a.txt
ln -s a.txt link
ln -s src/x.py
install -m 644 a.txt new.txt
install -D a.txt one/two/new.txt
dd if=a.txt of=new.txt bs=1
sort -u -o sorted.txt a.txt
sort -k 1 a.txt -ob.txt
git init -q && git add . && git mv a.txt new.txt
git init -q && git add . && git rm -qf a.txt && git rm -f --cached b.txt
/bin/rm a.txt
\rm a.txt
"rm" a.txt
X=1 Y="a b" touch new.txt
env -u X Y=1 touch new.txt
timeout -s KILL 5 nice -n 1 touch new.txt
nohup touch new.txt
command rm a.txt
time touch new.txt
time { touch new.txt; }
! touch new.txt
! { cd src; touch new.py; }
bash -c 'echo hi > new.txt'
sh -ec "cd src; rm x.py"; touch new.txt
"""

DIRECTORIES = r"""
cd src && touch new.py
cd src; touch new.py
cd src && echo hi > new.py
cd src > new.txt
cd src && cd deep && rm z.py ../x.py
cd src/deep && cd ../.. && rm a.txt
cd src/deep && cp z.py ..
cd @ROOT@/docs && touch new.md
cd "$HOME/src" && touch @ROOT@/new.txt
cd src || exit 1; touch new.py
cd src || { echo no; exit 1; }; touch new.py
cd src && false; touch new.py
cd src && false || true; touch new.py
cd missing || touch new.txt
mkdir -p out && cd out; touch new.txt
(cd src && touch new.py); touch new.txt
(cd src; touch new.py) > new.txt
{ cd src; touch new.py; } > new.txt; touch other.py
cd src && { touch new.py; } > out.log
cd src | cat; touch new.txt
cd src & wait; touch new.txt
x=$(cd src; touch new.py); touch new.txt
env cd src; touch new.txt
builtin cd src; touch new.py
pushd src; touch new.py; popd; touch new.txt
if cd src; then touch new.py; fi
if ! cd src; then exit; fi; touch new.py
if false; then :; elif true; then touch one; else :; fi; touch two
for i in 1 2; do cd src; touch new.py; cd ..; done; touch new.txt
for ((i = 0; i < 2; i++)); do echo $i >> new.txt; done
while read -r line; do echo "$line" >> new.txt; done < a.txt
until true; do :; done; touch new.txt
case x in (y) ;; x|z) touch one;& *) touch two; esac; touch three
((touch one); touch two)
true | true | true && cd src && true | true > new.py
"""

MULTILINE = [
    "touch one\ntouch two\n\n# touch three\n",
    "touch one \\\n  two",
    "touch on\\\ne",
    "echo a\n\\rm a.txt",
    "cd src &&\n  touch new.py",
    "echo hi |\n  tee new.txt",
    "touch 'two\nlines'",
    "echo 'one\n> two'",
    "for i in 1\ndo\n  touch new.txt\ndone",
    "case x in\n  # a comment\n  x)\n    touch new.txt\n    ;;\nesac",
    "cat <<E\nrm a.txt > new.txt\nE",
    "cat <<E\n  E\nEx\nrm a.txt\nE\ntouch new.txt",
    "cat <<E\nx\\\nE\nrm a.txt\nE",
    "cat <<A <<B\nrm a.txt\nA\nrm b.txt\nB\ntouch new.txt",
    "cat <<E; rm a.txt\nx\nE",
    "cat <<E && cd src && rm x.py\nx\nE",
    "wc -l <<E > new.txt\nx\nE",
    "echo \"$(cat <<'E'\nit's (a > b\nE\n)\" > new.txt",
]

SEEN = [line for group in (REDIRECTS, NOT_WRITES, PROGRAMS, DIRECTORIES) for line in group.strip().split("\n")]
SEEN += MULTILINE

HEREDOCS = [
    "cat > new.txt <<E\nhello\nE",
    "cat <<'E' > new.txt\n$HOME `x` \\\nE\n",
    'cat <<"THE END" >> new.txt\nhéllo 世界\nTHE END',
    "cat <<\\E>new.txt\n\\x\nE",
    "cat <<-E > new.txt\n\t\tone\n\ttwo\tthree\n\tE",
    "cat <<'' > new.txt\none\ntwo\n\n",
    "cat > new.txt <<E\nnever ended\n",
    "cat > new.txt <<E\n E\nE \nEE\nE",
    "tee one two <<E\nhello\nE",
    "cat <<E | tee new.txt > /dev/null\nhello\nE",
    "cd src && cat > new.py <<E && echo done\nhello\nE",
    "cat > one <<A; cat > two <<B\nshort\nA\nmuch longer\nB",
    "cat > new.txt <<E\none\nE\ncat >> new.txt <<E\ntwo\nE",
    "dd of=new.txt <<E\nhello\nE",
    "if true; then\n  cat > new.txt <<E\nhello\nE\nfi",
    "bash -c 'cat > new.txt <<E\nhello\nE'",
]

MISSED = r"""
f=new.txt; echo hi > $f
f=new; touch "$f.txt" seen.txt
rm *.txt
rm src/?.py a.txt
touch {one,two}.txt
touch ~/new.txt
dd if=a.txt of=~/new.txt
touch $(echo new.txt)
touch $'tab\there'
echo `touch new.txt`
cp *.txt docs
cp src/x.p* docs
flags='-i -e'; sed $flags s/old/new/ a.txt
flags=-r; touch $flags a.txt new.txt
cp --backup a.txt b.txt
tool=rm; $tool a.txt
d=src; cd $d && touch new.py
cd src; cd -; touch new.txt
cd src; cd; touch new.txt
cd missing || cd src; touch new.py
test -d src && cd src; touch new.py
false && cd src; touch new.txt
if test -d src; then cd src; fi; touch new.py
for i in 1 2; do touch new; cd src; done
for i in 1; do cd src; break; cd ..; done; touch new.py
eval cd src; touch new.py
eval 'touch new.txt'
env -C src touch new.py
f() { touch new.txt; }; f
f() { cd src; }; f; touch new.py
f=new.txt; bash -c "touch $f"
echo 'touch new.txt' | bash
echo a.txt | xargs rm
find . -name x.py -delete
awk 'BEGIN { print 1 > "new.txt" }'
perl -e 'open F, ">new.txt"'
sed -n 'w new.txt' a.txt
tar cf all.tar src
echo hi 1<> new.txt
""".strip().split("\n")
MISSED += ["touch new.txt\nfi", "cat <<E\n$(touch new.txt)\nE", "bash <<E\ntouch new.txt\nE"]
